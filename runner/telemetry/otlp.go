package telemetry

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"pier/runner/audit"
)

// A signal is one of OTLP's kinds of data.
type signal struct {
	name     string // in its URL
	rejected string // the count in a partial success
	// encode returns the request for some entries, or nil if none is of this kind.
	encode func([]Entry) *export
}

func signals() [2]signal {
	return [2]signal{{"logs", "rejectedLogRecords", encodeLogs}, {"traces", "rejectedSpans", encodeTraces}}
}

// OTLP's enumerations, which its JSON gives as numbers.
const (
	spanInternal, spanClient   = 1, 3
	statusError                = 2
	severityInfo, severityWarn = 9, 13
)

type value struct {
	String string   `json:"stringValue,omitempty"`
	Int    *int64   `json:"intValue,omitempty,string"`
	Double *float64 `json:"doubleValue,omitempty"`
}

type attribute struct {
	Key   string `json:"key"`
	Value value  `json:"value"`
}

func text(key, s string) attribute       { return attribute{key, value{String: s}} }
func number(key string, n int) attribute { return attribute{key, value{Int: new(int64(n))}} }

func present(attributes ...attribute) []attribute {
	return slices.DeleteFunc(attributes, func(a attribute) bool { return a.Value == value{} })
}

// item has what a span and a log record share.
type item struct {
	TraceID    string      `json:"traceId"`
	SpanID     string      `json:"spanId"`
	Attributes []attribute `json:"attributes"`
}

type span struct {
	item
	ParentSpanID string `json:"parentSpanId,omitempty"`
	Name         string `json:"name"`
	Kind         int    `json:"kind"`
	Start        int64  `json:"startTimeUnixNano,string"`
	End          int64  `json:"endTimeUnixNano,string"`
	Status       struct {
		Code    int    `json:"code,omitempty"`
		Message string `json:"message,omitempty"`
	} `json:"status"`
}

type logRecord struct {
	item
	Time      int64  `json:"timeUnixNano,string"`
	Severity  int    `json:"severityNumber"`
	EventName string `json:"eventName"`
	Body      value  `json:"body"`
}

// An export is the body of a request. At each level, only the field for its signal is set.
type export struct {
	Logs  []resourceItems `json:"resourceLogs,omitempty"`
	Spans []resourceItems `json:"resourceSpans,omitempty"`
}

type resourceItems struct {
	Resource struct {
		Attributes []attribute `json:"attributes"`
	} `json:"resource"`
	Logs  []scopeItems `json:"scopeLogs,omitempty"`
	Spans []scopeItems `json:"scopeSpans,omitempty"`
}

type scopeItems struct {
	Scope struct {
		Name string `json:"name"`
	} `json:"scope"`
	Logs  []logRecord `json:"logRecords,omitempty"`
	Spans []span      `json:"spans,omitempty"`
}

// envelope wraps the items of one queue, which all have one origin.
func envelope(from origin, items scopeItems) *export {
	var r resourceItems
	r.Resource.Attributes = present(text("service.name", "pier"), text("host.name", from.Host), number("process.user.id", from.User), text("pier.project", from.Project))
	switch items.Scope.Name = "pier"; {
	case len(items.Logs) > 0:
		r.Logs = []scopeItems{items}
		return &export{Logs: []resourceItems{r}}
	case len(items.Spans) > 0:
		r.Spans = []scopeItems{items}
		return &export{Spans: []resourceItems{r}}
	}
	return nil
}

// spanID follows from the entry, as the trace's does, so that what is sent twice can be told to be the same.
func spanID(run string, name string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(run+" "+name)))
}

func (e Entry) isRun() bool { return e.Number == 0 }

func (e Entry) end() time.Time {
	return e.Record.Time.Add(time.Duration(e.Record.Millis) * time.Millisecond)
}

func (e Entry) item() item {
	r, name := e.Record, strconv.FormatUint(e.Number, 10)
	attributes := []attribute{text("pier.run", r.Run), text("gen_ai.conversation.id", r.Session), text("pier.outcome", string(r.Outcome))}
	switch m := e.Model; {
	case e.isRun():
		attributes = append(attributes, text("gen_ai.operation.name", "invoke_agent"), text("gen_ai.agent.name", "pier"))
	case m != nil:
		attributes = append(attributes,
			text("gen_ai.operation.name", "chat"), text("gen_ai.provider.name", m.Provider), text("gen_ai.request.model", m.Model),
			number("gen_ai.usage.input_tokens", m.Input), number("gen_ai.usage.output_tokens", m.Output),
			attribute{"pier.cost", value{Double: &m.Cost}}, text("pier.stop_reason", m.StopReason))
	default:
		// A call's two records belong to one span.
		if name = fmt.Sprint("call ", r.Seq); r.Start != 0 {
			name = fmt.Sprint("call ", r.Start)
		}
		attributes = append(attributes,
			text("gen_ai.operation.name", "execute_tool"), text("gen_ai.tool.name", r.Tool), text("gen_ai.tool.call.id", r.Call),
			text("pier.engine", r.Engine), text("pier.image", r.Image), text("pier.policy", r.Policy),
			number("pier.audit.seq", int(r.Seq)), text("pier.audit.hash", r.Hash), number("pier.refusals", len(r.Refusals)))
		if r.ExitCode != nil {
			attributes = append(attributes, number("process.exit.code", *r.ExitCode))
		}
	}
	return item{fmt.Sprintf("%.16x", sha256.Sum256([]byte(r.Run))), spanID(r.Run, name), present(attributes...)}
}

func encodeLogs(entries []Entry) *export {
	var records []logRecord
	for _, e := range entries {
		if e.isRun() || e.Model != nil {
			continue
		}
		record := logRecord{e.item(), e.end().UnixNano(), severityInfo, "pier.audit", value{String: string(e.Record.JSON())}}
		if len(e.Record.Refusals) > 0 || e.Record.Outcome == audit.Refused {
			record.Severity = severityWarn
		}
		records = append(records, record)
	}
	return envelope(entries[0].Origin, scopeItems{Logs: records})
}

func encodeTraces(entries []Entry) *export {
	var spans []span
	for _, e := range entries {
		r := e.Record
		s := span{item: e.item(), ParentSpanID: spanID(r.Run, "0"), Name: "execute_tool " + r.Tool, Kind: spanInternal, Start: r.Time.UnixNano(), End: e.end().UnixNano()}
		switch {
		case r.Outcome == audit.Started:
			continue
		case e.isRun():
			s.Name, s.ParentSpanID = "invoke_agent pier", ""
		case e.Model != nil:
			s.Name, s.Kind = "chat "+e.Model.Model, spanClient
		}
		if r.Outcome != audit.Done {
			s.Status.Code, s.Attributes = statusError, append(s.Attributes, text("error.type", string(r.Outcome)))
			s.Status.Message, _, _ = strings.Cut(r.Error, "\n")
		}
		spans = append(spans, s)
	}
	return envelope(entries[0].Origin, scopeItems{Spans: spans})
}
