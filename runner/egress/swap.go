package egress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"
	"sync"

	"pier/policy"
)

// A loan is a secret that goes out with a request.
type loan struct {
	secret
	reading
}

// sendWithSecrets passes a request to a host that secrets are meant for, and masks the reply.
func (x *exchange) sendWithSecrets(out *http.Request, to target, secrets []secret) (*http.Response, error) {
	loans, err := x.borrow(out, to, secrets)
	if err != nil {
		return nil, err
	}
	askForWholeText(out.Header)
	out = out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{
		// This runs before the hook that passes the header on.
		Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
			x.vault.masks().header(http.Header(header))
			return nil
		},
	}))
	replayable := len(loans) > 0 && out.ContentLength >= 0 && out.ContentLength <= maxReplay &&
		takeUntil(out.Context(), x.bounds.replays, out.ContentLength)
	var body []byte
	if replayable && out.Body != nil {
		if body, err = io.ReadAll(out.Body); err != nil {
			return nil, err
		}
	}
	send := func() (*http.Response, error) {
		request := out.Clone(out.Context())
		request.Trailer = out.Trailer // filled in as the body is read
		if body != nil {
			request.Body = io.NopCloser(bytes.NewReader(body))
		}
		for _, l := range loans {
			swap(request.Header, l.placeholder, l.value)
			x.journal.used(l.Name)
		}
		return x.send(request, to)
	}
	reply, err := send()
	if err == nil && reply.StatusCode == http.StatusUnauthorized && x.renew(loans) && replayable {
		reply.Body.Close()
		reply, err = send()
	}
	if err != nil {
		return nil, err
	}
	if err := maskReply(reply, x.vault.masks); err != nil {
		reply.Body.Close()
		return nil, x.refuse(to, "", policy.Decision{Rule: secrets[0].Rule, Reason: err.Error()})
	}
	return reply, nil
}

// borrow returns the secrets whose placeholders a request holds, as far as they may be sent.
func (x *exchange) borrow(out *http.Request, to target, secrets []secret) (loans []loan, err error) {
	for _, s := range secrets {
		// Even with no placeholder the value is needed: the server may repeat what an earlier run sent it.
		value := x.read(s.source, reading{})
		switch {
		case !swap(out.Header, s.placeholder, s.placeholder):
		case out.URL.Scheme != "https" && !x.leadsToLoopback(to):
			x.journal.notice(fmt.Sprintf("The secret %s was not sent to %s: it travels only over TLS.", s.Name, to))
		case !x.traced && s.Rule.RunOnly:
			return nil, x.refuse(to, "use the secret "+s.Name, untraced())
		default:
			if value.err != nil && !value.fresh { // the user may have logged in since
				value = x.read(s.source, value)
			}
			if value.err != nil {
				return nil, fmt.Errorf("the secret %s (%s) could not be fetched: %w", s.Name, s.Rule.Source(), value.err)
			}
			loans = append(loans, loan{s, value})
		}
	}
	return loans, nil
}

func (p *Proxy) leadsToLoopback(to target) bool {
	place, routed := p.routeOf(to)
	address, _ := netip.ParseAddr(place.host)
	return routed && (address.IsLoopback() || place.host == "localhost")
}

// renew fetches secrets that a server has turned down, and reports whether any has changed.
func (p *Proxy) renew(loans []loan) (changed bool) {
	for i, l := range loans {
		loans[i].reading = p.read(l.source, l.reading)
		changed = changed || loans[i].value != l.value
	}
	return changed
}

// swap replaces a placeholder in a request's headers, inside Basic credentials too, and reports whether there was one.
func swap(header http.Header, placeholder, value string) (found bool) {
	for _, values := range header {
		for i, text := range values {
			if strings.Contains(text, placeholder) {
				values[i], found = strings.ReplaceAll(text, placeholder, value), true
			} else if scheme, encoded, _ := strings.Cut(text, " "); strings.EqualFold(scheme, "Basic") {
				login, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
				if err == nil && bytes.Contains(login, []byte(placeholder)) {
					login = bytes.ReplaceAll(login, []byte(placeholder), []byte(value))
					values[i], found = scheme+" "+base64.StdEncoding.EncodeToString(login), true
				}
			}
		}
	}
	return found
}

// askForWholeText removes what would get a secret back in pieces, or in a form that cannot be searched.
func askForWholeText(header http.Header) {
	for _, name := range []string{
		"Range", "If-Range", "Request-Range", "Accept-Charset", "A-Im", "Sec-Websocket-Extensions", "Grpc-Accept-Encoding", "Connect-Accept-Encoding",
	} {
		delete(header, name)
	}
	encoding := "identity"
	if strings.Contains(header.Get("Accept-Encoding"), "gzip") {
		encoding = "gzip"
	}
	header.Set("Accept-Encoding", encoding)
}

// maskReply masks a reply's headers now, and its body and trailers as they are read.
func maskReply(reply *http.Response, masks func() masker) error {
	encoding := strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ","))
	reply.Header.Del("Accept-Ranges")
	masks().header(reply.Header)
	masks().header(reply.Trailer)
	raw := reply.Body
	if socket, ok := raw.(io.WriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Body = struct {
			io.Reader
			io.WriteCloser
		}{&frameReader{source: bufio.NewReader(raw), masker: masks}, socket}
		return nil
	}

	var text io.Reader = raw
	switch {
	case reply.StatusCode == http.StatusPartialContent:
		return errors.New("the server sent only part of a reply, which cannot be searched for secrets")
	case compressesMessages(reply.Header):
		return errors.New("the server compresses the messages of its reply, which then cannot be searched for secrets; turn compression off in the client")
	case encoding == "" || encoding == "identity" || reply.ContentLength == 0 || reply.Request.Method == http.MethodHead:
	case encoding == "gzip" || encoding == "x-gzip":
		text = decoded(reply, func() (io.Reader, error) { return gzip.NewReader(raw) })
	case encoding == "deflate":
		text = decoded(reply, func() (io.Reader, error) { return zlib.NewReader(raw) })
	default:
		return errors.New("the server compressed its reply in a way that cannot be searched for secrets")
	}
	masked := &maskReader{source: text, masker: masks}
	if text == raw && reply.ContentLength < 0 && reply.ProtoMajor == 2 && isGRPC(reply.Request.Header) && isGRPC(reply.Header) {
		masked.calls = new(grpcFraming)
	}
	reply.Body = maskedBody{masked, func() error {
		err := raw.Close()
		masks().header(reply.Trailer)
		return err
	}}
	return nil
}

func isGRPC(header http.Header) bool {
	return strings.HasPrefix(header.Get("Content-Type"), "application/grpc")
}

// compressesMessages is true of a server that answers a compressed call in kind, whatever the client accepts.
func compressesMessages(header http.Header) bool {
	return slices.ContainsFunc(slices.Concat(header["Grpc-Encoding"], header["Connect-Content-Encoding"]), func(name string) bool { return name != "identity" })
}

// decoded marks a reply as no longer compressed. The decoder starts on the first read, so the header does not wait for it.
func decoded(reply *http.Response, open func() (io.Reader, error)) io.Reader {
	reply.Header.Del("Content-Encoding")
	reply.Header.Del("Content-Length")
	reply.ContentLength = -1
	return lazyReader(sync.OnceValues(open))
}

type lazyReader func() (io.Reader, error)

func (open lazyReader) Read(p []byte) (int, error) {
	reader, err := open()
	if err != nil {
		return 0, err
	}
	return reader.Read(p)
}

type maskedBody struct {
	io.Reader
	close func() error
}

func (b maskedBody) Close() error { return b.close() }
