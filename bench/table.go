package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

func writeJSON(file string, rows []row) error {
	data, err := json.Marshal(rows)
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(data, '\n'), 0o644)
}

// writeMarkdown writes a table for each engine and interface.
func writeMarkdown(w io.Writer, rows []row) error {
	var headings []string
	tables := map[string]string{}
	for _, r := range rows {
		heading := r.Engine + ", " + r.Interface
		if !slices.Contains(headings, heading) {
			headings = append(headings, heading)
		}
		tables[heading] += "| " + strings.Join(r.cells(), " | ") + " |\n"
	}
	var text strings.Builder
	for _, heading := range headings {
		fmt.Fprintf(&text, "## %s\n\n| | Pi | Codex | plain folder | pier | lead or cost | goal | |\n%s|\n%s\n", heading, strings.Repeat("|---", 8), tables[heading])
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r row) cells() []string {
	cells := []string{r.Figure}
	for _, agent := range []string{"pi", "codex", "plain", "pier"} {
		cell := ""
		if value, measured := r.Medians[agent]; measured {
			cell = number(value)
		}
		cells = append(cells, cell)
	}
	ifSet := func(format string, value float64) string {
		if value == 0 {
			return ""
		}
		return fmt.Sprintf(format, value)
	}
	return append(cells,
		ifSet("%.2f", r.Lead)+ifSet("%.2f×", r.Cost),
		ifSet("%v", r.Goal.Lead)+ifSet("%v×", r.Goal.Cost)+ifSet("under %v", r.Goal.Under)+ifSet("over %v", r.Goal.Over),
		strings.Replace(r.Verdict, "missed", "**missed**", 1))
}

// number keeps three digits, or all that are before the point.
func number(value float64) string {
	switch {
	case value >= 100 || value == math.Round(value):
		return count(int(math.Round(value)))
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

func count(n int) string { return message.NewPrinter(language.English).Sprint(n) }
