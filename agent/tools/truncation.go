package tools

import (
	"fmt"
	"strings"

	"pier/internal/phrase"
	"pier/sandbox/wire"
)

// A truncation tells a display what was left out of a result.
type truncation struct {
	Content               string `json:"content"`
	Truncated             bool   `json:"truncated"`
	TruncatedBy           string `json:"truncatedBy"`
	TotalLines            int64  `json:"totalLines"`
	TotalBytes            int64  `json:"totalBytes"`
	OutputLines           int64  `json:"outputLines"`
	OutputBytes           int64  `json:"outputBytes"`
	LastLinePartial       bool   `json:"lastLinePartial"`
	FirstLineExceedsLimit bool   `json:"firstLineExceedsLimit"`
	MaxLines              int64  `json:"maxLines"`
	MaxBytes              int64  `json:"maxBytes"`
}

func truncated(shown string, totalLines, totalBytes int64) *truncation {
	content := strings.TrimSuffix(shown, "\n")
	t := &truncation{
		Content: content, Truncated: true, TruncatedBy: "bytes",
		TotalLines: totalLines, TotalBytes: totalBytes,
		OutputLines: countLines(shown), OutputBytes: int64(len(content)),
		MaxLines: wire.MaxOutputLines, MaxBytes: wire.MaxOutputBytes,
	}
	if t.OutputLines == wire.MaxOutputLines {
		t.TruncatedBy = "lines"
	}
	return t
}

func countLines(text string) int64 {
	lines := int64(strings.Count(text, "\n"))
	if text != "" && !strings.HasSuffix(text, "\n") {
		lines++
	}
	return lines
}

func size(bytes int64) string {
	switch {
	case bytes < 1<<10:
		return phrase.Count(bytes, "byte")
	case bytes < 1<<20:
		return fmt.Sprintf("%.0f KB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/(1<<20))
}
