package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"

	"pier/policy"
)

// Many sites share an address, and the server goes by the name that the client gives. So a tunnel to an allowed
// host must carry no other name in any place that pier can see.

const (
	recordHeader       = 5
	tlsChangeCipher    = 0x14
	tlsHandshakeRecord = 0x16
	tlsDataRecord      = 0x17
	maxHello           = 128 << 10

	extensionEncryptedHello = 0xfe0d
	extensionEncryptedName  = 0xffce // its forerunner

	// retryRandom stands in a ServerHello that asks for another ClientHello (RFC 8446, 4.1.3).
	retryRandom = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
)

var errHello = errors.New("not a ClientHello")

func (c *client) checkName(to target, name, place string) error {
	if normal, err := policy.NormalizeHost(name); err != nil || normal != to.host {
		return c.refuse(to, "", policy.Decision{Reason: fmt.Sprintf("its %s is another host, %s", place, clip(name))})
	}
	return nil
}

// checkHello reads a ClientHello, and returns its bytes unless it could lead to another site.
// Where TLS is opened the server never gets it, so it matters only that it names no other.
func (c *client) checkHello(conn net.Conn, to target, opened bool) ([]byte, error) {
	raw, hello, err := readHello(conn)
	unseen := func(reason, advice string) error {
		return c.refuse(to, "", policy.Decision{
			Reason: "its TLS greeting " + reason + ", so it could reach another site at that address" + advice,
			Remedy: "give the host a rule with methods, so that pier opens TLS and sees the name",
		})
	}
	switch {
	case err != nil:
		return nil, c.refuse(to, "", policy.Decision{Reason: "its TLS greeting cannot be read"})
	case !opened && (slices.Contains(hello.Extensions, extensionEncryptedHello) || slices.Contains(hello.Extensions, extensionEncryptedName)):
		return nil, unseen("has an encrypted server name", " (a browser sends none over TLS 1.2: start Chromium with --ssl-version-max=tls1.2)")
	case hello.ServerName != "":
		return raw, c.checkName(to, hello.ServerName, "TLS server name")
	case !opened && needsServerName(to):
		return nil, unseen("names no server", "")
	}
	return raw, nil
}

// needsServerName leaves out what real clients send none for: addresses, names of one label (Java), and databases.
func needsServerName(to target) bool {
	_, notAddress := netip.ParseAddr(to.host)
	return to.web() && notAddress != nil && strings.Contains(to.host, ".")
}

// passHello sends a checked ClientHello to the server. If that asks for a second one, it is checked as well.
func (c *client) passHello(hello []byte, conn, server net.Conn, to target) error {
	if _, err := server.Write(hello); err != nil {
		return err
	}
	answer, err := readRecord(server)
	if _, lost := conn.Write(answer); err != nil || lost != nil {
		return errors.Join(err, lost)
	}
	const randomAt = recordHeader + 6
	if len(answer) < randomAt || !bytes.HasPrefix(answer[randomAt:], []byte(retryRandom)) {
		return nil
	}
	if hello, err = c.checkHello(conn, to, false); err == nil {
		_, err = server.Write(hello)
	}
	return err
}

// readRecord reads one TLS record. Of anything else, it returns the first few bytes.
func readRecord(from io.Reader) ([]byte, error) {
	record := make([]byte, recordHeader)
	if n, err := io.ReadFull(from, record); err != nil || record[0] < tlsChangeCipher || record[0] > tlsDataRecord {
		return record[:n], err
	}
	record = append(record, make([]byte, int(record[3])<<8|int(record[4]))...)
	n, err := io.ReadFull(from, record[recordHeader:])
	return record[:recordHeader+n], err
}

// readHello reads to the end of a ClientHello, in however many records it comes, and not a byte further.
func readHello(conn net.Conn) (raw []byte, hello *tls.ClientHelloInfo, err error) {
	var records, message []byte
	size := 4
	for len(message) < size {
		record, err := readRecord(conn)
		if raw = append(raw, record...); err != nil || len(raw) > maxHello {
			return nil, nil, errHello
		}
		switch record[0] {
		case tlsHandshakeRecord:
			records, message = append(records, record...), append(message, record[recordHeader:]...)
		case tlsChangeCipher, tlsDataRecord: // these can come before a second one
		default:
			return nil, nil, errHello
		}
		if len(message) >= 4 {
			size = 4 + (int(message[1])<<16 | int(message[2])<<8 | int(message[3]))
		}
	}
	_ = tls.Server(listenOnly{conn, bytes.NewReader(records)}, &tls.Config{
		GetConfigForClient: func(found *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = found
			return nil, io.EOF
		},
	}).Handshake() // it is only run to parse
	if hello == nil || len(message) > size {
		return nil, nil, errHello
	}
	return raw, hello, nil
}

// listenOnly keeps the alert that ends an abandoned handshake from the client.
type listenOnly struct {
	net.Conn
	source io.Reader
}

func (c listenOnly) Read(p []byte) (int, error)  { return c.source.Read(p) }
func (c listenOnly) Write(p []byte) (int, error) { return len(p), nil }

// A notHTTP is a connection that did not start as HTTP does. It breaks off if its first line turns out to be a
// request all the same: spelled oddly or sent in pieces, which a server may not mind.
type notHTTP struct {
	*replayConn
	refuse func() error
	tail   []byte // of the line so far, without blanks
	passed bool
}

func (c *notHTTP) Read(p []byte) (int, error) {
	const version = "HTTP/1.1"
	n, err := c.replayConn.Read(p)
	for i := 0; i < n && !c.passed; i++ {
		switch b := p[i]; {
		case b == '\n' && len(c.tail) == len(version) && strings.EqualFold(string(c.tail[:5]), version[:5]):
			return 0, c.refuse()
		case b == '\n':
			c.passed = len(c.tail) > 0
		case b == ' ' || b >= '\t' && b <= '\r':
		case b < ' ':
			c.passed = true
		default:
			c.tail = append(c.tail[max(len(c.tail)-len(version)+1, 0):], b)
		}
	}
	return n, err
}
