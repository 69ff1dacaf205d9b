package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"
)

const proxyRules = `network:
  allow: [passed.test, {host: opened.test, methods: [GET]}, masked.test]
  hosts: {passed.test: "%s", opened.test: "%[1]s", masked.test: "%[1]s"}
secrets: {TOKEN: {from: $TOKEN, hosts: [masked.test]}}
`

// proxy has curl fetch from a server on loopback: on the host, and in the sandbox by each of the proxy's three ways.
// It times only open connections: the two curls differ by more in a handshake than the proxy adds to one.
func proxy(t *trial) {
	p, megabytes, requests := t.newPlace(""), t.size(200), t.size(100)
	server := p.httpsServer(megabytes)
	p.setPolicy(p.usualImage(), fmt.Sprintf(proxyRules, server.Listener.Addr()))
	p.env = append(p.env, "TOKEN="+rand.Text())

	// With -k, curl does not read a bundle of roots for each connection, which would take longer than all else.
	fetch := func(url string) []string {
		curl := `curl -fksS --http1.1 -H "Authorization: Bearer $TOKEN" -o /dev/null -w '%{http_code} %{time_total}\n' `
		small := fmt.Sprintf("'%s/small?[1-%d]'", url, requests)
		return []string{curl + small, curl + fmt.Sprintf("'%s/large?[1-%d]'", url, t.repeats(3))}
	}
	for _, way := range [][2]string{{"passed", "TLS passed through"}, {"opened", "TLS opened for a rule"}, {"masked", "TLS with a secret"}} {
		direct := t.curlSeconds(t.onHost(p.root, fetch(server.URL)[0]))
		var calls []turn
		for _, command := range fetch("https://" + way[0] + ".test") {
			calls = append(calls, t.bash(command, "200 "))
		}
		results := p.run(calls...).results
		t.record(way[1]+": added to a request, ms", goal{Under: 1}, 1000*(t.curlSeconds(results[0])-direct))
		t.record(way[1]+": throughput, MB/s", goal{Over: 300}, float64(megabytes)/t.curlSeconds(results[1]))
	}
}

// curlSeconds returns the median time of the requests that curl has listed, all of which must have succeeded.
func (t *trial) curlSeconds(output string) float64 {
	var times []float64
	for line := range strings.Lines(output) {
		seconds, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimPrefix(line, "200 ")), 64)
		if err != nil {
			t.failf("curl said %q", line)
		}
		times = append(times, seconds)
	}
	return median(times)
}

// httpsServer starts a server whose certificate the place's pier trusts.
func (p *place) httpsServer(megabytes int) *httptest.Server {
	var text bytes.Buffer
	for text.Len() < 1e6 {
		text.WriteString(rand.Text() + "\n") // no pattern, which would help a search for the secret
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, times := 100, 1
		if r.URL.Path == "/large" {
			size, times = 1e6, megabytes
		}
		w.Header().Set("Content-Length", fmt.Sprint(size*times))
		for range times {
			_, _ = w.Write(text.Bytes()[:size]) // curl says if it is cut short
		}
	}))
	p.atEnd(func() error { server.Close(); return nil })

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	p.check(err)
	template := &x509.Certificate{DNSNames: []string{"passed.test", "opened.test", "masked.test"}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	p.check(err)
	p.write(p.root+"/root.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	p.env = append(p.env, "SSL_CERT_FILE="+p.root+"/root.pem")
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	server.StartTLS()
	return server
}
