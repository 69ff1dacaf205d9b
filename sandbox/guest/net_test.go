//go:build linux

package guest

import (
	"bytes"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"pier/sandbox/wire"
)

func dnsQuery(name string, kind dnsmessage.Type) []byte {
	query, _ := (&dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}},
	}).Pack()
	return query
}

func knownName(name string) (netip.Addr, bool) {
	return netip.MustParseAddr("127.64.0.1"), name == "a.test"
}

func TestDNSAnswers(t *testing.T) {
	for _, c := range []struct {
		name    string
		kind    dnsmessage.Type
		code    dnsmessage.RCode
		answers int
	}{
		{"A.Test.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, 1},
		{"a.test.", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, 0},
		{"a.test.", dnsmessage.TypeTXT, dnsmessage.RCodeSuccess, 0},
		{"b.test.", dnsmessage.TypeA, dnsmessage.RCodeNameError, 0},
	} {
		var reply dnsmessage.Message
		err := reply.Unpack(answer(dnsQuery(c.name, c.kind), knownName))
		if err != nil || reply.ID != 7 || reply.RCode != c.code || len(reply.Answers) != c.answers || reply.Questions[0].Name.String() != c.name {
			t.Errorf("%s %v: got %+v, %v", c.name, c.kind, reply, err)
		}
	}
}

// No resolver has a reason to ask again over TCP, which the guest does not serve.
func TestLongestAnswerFitsInUDP(t *testing.T) {
	name := strings.Repeat(strings.Repeat("a", 62)+".", 4) + "a."
	reply := answer(dnsQuery(name, dnsmessage.TypeA), func(string) (netip.Addr, bool) { return localhost(), true })
	var message dnsmessage.Message
	if err := message.Unpack(reply); err != nil || len(reply) > 512 || message.Truncated || len(message.Answers) != 1 {
		t.Errorf("%d bytes: %+v, %v", len(reply), message, err)
	}
}

func FuzzDNS(f *testing.F) {
	f.Add(dnsQuery("a.test.", dnsmessage.TypeA))
	f.Fuzz(func(t *testing.T, query []byte) {
		if reply := answer(query, knownName); reply != nil && (len(reply) > 1024 || answer(reply, knownName) != nil) {
			t.Errorf("the reply %q is too long, or would be answered in turn", reply)
		}
	})
}

type countedListener struct {
	net.Listener
	open map[netip.AddrPort]string
	at   netip.AddrPort
}

func (l countedListener) Close() error { delete(l.open, l.at); return nil }

func TestNameTableIsBounded(t *testing.T) {
	var table nameTable
	open := map[netip.AddrPort]string{}
	listen := func(at netip.AddrPort, door wire.NetConn) (net.Listener, error) {
		open[at] = door.Host
		return countedListener{open: open, at: at}, nil
	}
	busy, given := table.assign("busy.test", []uint16{80, 443}, listen), map[netip.Addr]bool{}
	for i := range 3 * maxNames {
		address := table.assign(fmt.Sprintf("h%d.test", i), []uint16{80, 443}, listen)
		if given[address] || !address.IsLoopback() || table.assign("busy.test", nil, listen) != busy {
			t.Fatalf("name %d got %s, or a name in use lost its address", i, address)
		}
		given[address] = true
	}
	if len(open) != 2*maxNames || open[netip.AddrPortFrom(busy, 80)] != "busy.test" {
		t.Errorf("%d listeners are open", len(open))
	}
	if table.release(80); len(open) != maxNames {
		t.Errorf("%d listeners are open after port 80 was given up", len(open))
	}
	if table.clear(); len(open) != 0 {
		t.Errorf("%d listeners are open after the last run", len(open))
	}
}

func TestSocketIsFoundByBothEnds(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	file, _ := conn.(*net.TCPConn).File()
	defer file.Close()
	want, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
	table, _ := os.ReadFile("/proc/net/tcp")
	client, server := conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	if got := findSocket(string(table), client, server); "socket:["+got+"]" != want {
		t.Errorf("found %q, want %s", got, want)
	}
	if got := findSocket(string(table), client, netip.AddrPortFrom(server.Addr().Next(), server.Port())); got != "" {
		t.Errorf("found %q for another server", got)
	}
}

func TestImageKeepsItsRoots(t *testing.T) {
	certificate := func(body string) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(body)})
	}
	image := t.TempDir()
	keystore := filepath.Join(image, "lib/security/cacerts")
	if err := os.MkdirAll(filepath.Dir(keystore), 0o700); err != nil {
		t.Fatal(err)
	}
	// Saved on Windows, with no final line end.
	own := bytes.TrimSpace(bytes.ReplaceAll(append([]byte("\ufeff"), certificate("the image's root")...), []byte("\n"), []byte("\r\n")))
	for file, content := range map[string][]byte{filepath.Join(image, "own.pem"): own, keystore: javaKeystore(nil, certificate("Java's root"))} {
		if err := os.WriteFile(file, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("SSL_CERT_FILE", filepath.Join(image, "own.pem"))
	t.Setenv("JAVA_HOME", image)
	dir := filepath.Join(t.TempDir(), "trust")
	if err := writeTrust(dir, certificate("the host's root")); err != nil {
		t.Fatal(err)
	}

	bundle, _ := os.ReadFile(filepath.Join(dir, bundleFile))
	var roots [][]byte
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		roots = append(roots, block.Bytes)
	}
	store, _ := os.ReadFile(filepath.Join(dir, javaFile))
	for _, root := range []string{"the image's root", "the host's root"} {
		if !bytes.Contains(bytes.Join(roots, nil), []byte(root)) || !bytes.Contains(store, []byte(root)) {
			t.Errorf("%s is missing", root)
		}
	}
	if count := int(binary.BigEndian.Uint32(store[8:])); count != len(roots)+1 || !bytes.Contains(store, []byte("Java's root")) {
		t.Errorf("the keystore has %d entries for %d roots and Java's own", count, len(roots))
	}
}

func FuzzRoots(f *testing.F) {
	f.Add([]byte(wire.RootBegin + "\nAAAA\n-----BEGIN PRIVATE KEY-----\nBBBB\n" + wire.RootEnd + wire.RootBegin + "AAAA" + wire.RootEnd))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, root := range wire.SplitRoots(text) {
			if bytes.Count(root, []byte("-")) != 20 {
				t.Errorf("%q is more than one certificate", root)
			}
		}
		javaKeystore(bytes.Clone(text), text)
	})
}
