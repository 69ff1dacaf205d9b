package extension

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"pier/agent/llm"
	"pier/agent/session"
	"pier/internal/jsonw"
)

// The gateway is pier's HTTP server on the side container's loopback. Extensions and the sub-agents that they start
// reach models and the sandbox's tools through it. Only that container has it, so its key is a mere placeholder.
const (
	gatewayPort = 47101
	GatewayURL  = "http://127.0.0.1:47101"
	placeholder = "pier-placeholder-key"
)

type gateway struct {
	server  *http.Server
	conns   chan net.Conn
	life    context.Context
	serving sync.WaitGroup
}

func serveGateway(p *peer, handler http.Handler) *gateway {
	g := &gateway{conns: make(chan net.Conn), life: p.life}
	// Each request may hold a whole conversation. A tool's call may wait for a guard that asks a model, so they queue apart.
	const atOnce = 16
	forModels, forTools := make(chan struct{}, atOnce), make(chan struct{}, atOnce)
	g.server = &http.Server{
		ErrorLog: log.New(io.Discard, "", 0), BaseContext: func(net.Listener) context.Context { return p.life },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer p.help()()
			slots := forTools
			if strings.HasPrefix(r.URL.Path, "/models/") {
				slots = forModels
			}
			select {
			case slots <- struct{}{}:
				defer func() { <-slots }()
				http.MaxBytesHandler(handler, MaxMessage).ServeHTTP(w, r)
			case <-r.Context().Done():
			}
		}),
	}
	g.serving.Go(func() { _ = g.server.Serve(g) }) // it ends with the host
	return g
}

// accept serves a connection, and returns when that is closed.
func (g *gateway) accept(conn net.Conn) {
	closed, done := context.WithCancel(g.life)
	defer done()
	select {
	case g.conns <- closeNotifier{conn, done}:
		<-closed.Done()
	case <-closed.Done():
	}
}

type closeNotifier struct {
	net.Conn
	closed func()
}

func (c closeNotifier) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// Accept implements [net.Listener].
func (g *gateway) Accept() (net.Conn, error) {
	select {
	case conn := <-g.conns:
		return conn, nil
	case <-g.life.Done():
		return nil, net.ErrClosed
	}
}

func (g *gateway) Close() error   { return nil }
func (g *gateway) Addr() net.Addr { return &net.TCPAddr{Port: gatewayPort} }

// close must follow the end of the host's life.
func (g *gateway) close() {
	g.serving.Wait()
	g.server.Close()
}

// Offered returns a model as extensions know it: behind the gateway, with nothing of its real address.
func Offered(m llm.Model) llm.Model {
	return llm.Model{
		ID: m.ID, Name: m.Name, Provider: m.Provider, API: llm.PiMessages, BaseURL: fmt.Sprintf("%s/models/%x", GatewayURL, m.Provider),
		Reasoning: m.Reasoning, ThinkingLevelMap: m.ThinkingLevelMap, Input: m.Input, Cost: m.Cost, ContextWindow: m.ContextWindow, MaxTokens: m.MaxTokens,
	}
}

// A Provider is an entry of Pi's models.json.
type Provider struct {
	BaseURL string      `json:"baseUrl"`
	API     llm.API     `json:"api"`
	APIKey  string      `json:"apiKey"`
	Models  []llm.Model `json:"models"`
}

// Providers describes the models to Pi's code in the side container.
func Providers(models []llm.Model) map[string]Provider {
	providers := map[string]Provider{}
	for _, model := range models {
		model = Offered(model)
		providers[model.Provider] = Provider{model.BaseURL, model.API, placeholder, append(providers[model.Provider].Models, model)}
	}
	return providers
}

// ModelsPattern is where [ServeModels] belongs in a gateway's mux.
const ModelsPattern = "POST /models/{provider}/messages"

// ServeModels answers in Pi's own API. Only a conversation and plain tools get through to stream: none of a
// provider's own options, by which it could be made to fetch an address for an extension.
func ServeModels(available func() []llm.Model, stream func(context.Context, llm.Model, llm.Request, func(llm.Event)) (*llm.Message, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Model   string
			Context struct {
				SystemPrompt string
				Messages     []*llm.Message
				Tools        []llm.Tool
			}
			Options struct {
				MaxTokens int
				Reasoning llm.ThinkingLevel
				SessionID string
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || slices.Contains(asked.Context.Messages, nil) {
			http.Error(w, fmt.Sprint("the request cannot be read: ", err), http.StatusBadRequest)
			return
		}
		models := available()
		i := slices.IndexFunc(models, func(m llm.Model) bool {
			return m.ID == asked.Model && fmt.Sprintf("%x", m.Provider) == r.PathValue("provider")
		})
		if i < 0 {
			http.Error(w, "pier has no key for that model", http.StatusNotFound)
			return
		}
		model, messages := models[i], asked.Context.Messages
		texts := []string{asked.Context.SystemPrompt}
		for _, m := range messages {
			if m.Role == llm.RoleSystem {
				texts = append(texts, m.Text())
			} else if m.API == llm.PiMessages && m.Provider == model.Provider {
				m.API = model.API // so that its signatures still count
			}
		}
		sections, tools := session.Context{Messages: messages}.System().Parts()
		request := llm.Request{
			System:   strings.Join(slices.DeleteFunc(append(texts, sections...), func(text string) bool { return text == "" }), "\n\n"),
			Messages: messages, Tools: append(asked.Context.Tools, tools...), MaxTokens: min(max(asked.Options.MaxTokens, 0), model.MaxTokens),
			Thinking: llm.ThinkingOff, SessionID: Line(asked.Options.SessionID),
		}
		if level, err := llm.ParseThinkingLevel(string(asked.Options.Reasoning)); err == nil {
			request.Thinking = level
		}
		request.Thinking = model.ClampThinking(request.Thinking)
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(event []byte) {
			fmt.Fprintf(w, "data: %s\n\n", event)
			_ = http.NewResponseController(w).Flush() // a client that has gone ends the request's context
		}
		reply, err := stream(r.Context(), model, request, func(event llm.Event) { send(event.AppendJSON(nil)) })
		for _, event := range lastEvents(reply, err) {
			send(event)
		}
	}
}

// lastEvents gives each block its signature, which may have come after its end, and closes the stream.
func lastEvents(reply *llm.Message, err error) (events [][]byte) {
	for i, block := range reply.Content {
		if block.Signature != "" && (block.Type == llm.BlockText || block.Type == llm.BlockThinking) {
			w := jsonw.Writer{B: []byte{'{'}}
			w.String("type", string(block.Type)+"_end")
			w.Int("contentIndex", int64(i))
			w.String("content", block.Text)
			w.String("contentSignature", block.Signature)
			w.Bool("redacted", block.Redacted)
			w.End()
			events = append(events, w.B)
		}
	}
	w := jsonw.Writer{B: []byte{'{'}}
	if err != nil {
		w.String("type", "error")
		w.String("reason", string(llm.StopError))
		w.String("errorMessage", err.Error())
	} else {
		w.String("type", "done")
		w.String("reason", string(reply.StopReason))
	}
	w.Raw("usage", reply.Usage.AppendJSON(nil))
	w.End()
	return append(events, w.B)
}
