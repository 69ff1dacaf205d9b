package policy

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
)

// A reach is how near to the host an address is.
type reach int

const (
	public  reach = iota
	private       // a company's or a home's network
	local         // the host itself, its link, a cloud's metadata service, or no real host at all
)

type addressRange struct {
	prefix netip.Prefix
	reach  reach
}

// specialRanges lists what netip's own predicates miss. The first match counts.
var specialRanges = sync.OnceValue(func() (ranges []addressRange) {
	add := func(r reach, prefixes string) {
		for prefix := range strings.FieldsSeq(prefixes) {
			ranges = append(ranges, addressRange{netip.MustParsePrefix(prefix), r})
		}
	}
	// Metadata services that are not link-local.
	add(local, "100.100.100.200/32 168.63.129.16/32 fd00:ec2::/32 fd20:ce::254/128")
	// Reserved ranges, and tunnels that carry an IPv4 address inside.
	add(local, "0.0.0.0/8 192.0.0.0/24 240.0.0.0/4 ::/64 100::/64 2001::/32 2002::/16 64:ff9b:1::/48")
	add(private, "100.64.0.0/10 198.18.0.0/15 fec0::/10")
	return ranges
})

// plainAddress unwraps an IPv4 address from its IPv6 forms.
func plainAddress(addr netip.Addr) netip.Addr {
	addr = addr.WithZone("").Unmap()
	if bytes := addr.As16(); [12]byte(bytes[:12]) == [12]byte{0, 0x64, 0xff, 0x9b} { // NAT64
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return addr
}

func reachOf(addr netip.Addr) reach {
	addr = plainAddress(addr)
	for _, special := range specialRanges() {
		if special.prefix.Contains(addr) {
			return special.reach
		}
	}
	switch {
	case !addr.IsGlobalUnicast():
		return local
	case addr.IsPrivate():
		return private
	}
	return public
}

const localRemedy = "list a port of the host's loopback under network.host_ports, or map a name under network.hosts"

func namesLocal(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && reachOf(addr) == local || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// refuseByName spares the user a question whose yes would change nothing.
func (n *Network) refuseByName(host string, port int) (Decision, bool) {
	if _, _, routed := n.Route(host, port); routed || !namesLocal(host) {
		return Decision{}, false
	}
	return Decision{Reason: host + " is a loopback, link-local or reserved address", Remedy: localRemedy}, true
}

// DecideAddress decides whether to dial an address that was found for a host, once the host itself is allowed or approved.
// Only a name that the user or the organisation gave exactly may lead to a private network, and none to the host itself.
func (n *Network) DecideAddress(host string, port int, addr netip.Addr) Decision {
	connection := n.Decide(host, port)
	if connection.Verdict == Deny {
		return connection.Decision
	}
	host, _ = NormalizeHost(host)
	literal := plainAddress(addr).String()
	if r := n.denying(literal, port).unlimited; r != nil {
		return Decision{Rule: r.rule, Reason: host + " resolves to " + literal}
	}
	allowed := Decision{Verdict: Allow, Rule: connection.Rule}
	switch reachOf(addr) {
	case public:
		return allowed
	case local:
		return Decision{Reason: fmt.Sprintf("%s resolves to %s, a loopback, link-local or reserved address", host, literal), Remedy: localRemedy}
	}
	// A user who said yes to this very address knew where it leads.
	askedByAddress := host == literal && connection.Verdict == Ask
	if askedByAddress || n.allowing(host, port).vouched {
		return allowed
	}
	return Decision{
		Reason: fmt.Sprintf("%s resolves to %s, a private address", host, literal),
		Remedy: fmt.Sprintf("name the host exactly, with `--allow %s` or under network.allow in their own policy", HostRule(host, port)),
	}
}
