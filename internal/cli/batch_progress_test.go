package cli

import (
	"strings"
	"testing"

	"pier/agent/batch"
	"pier/agent/budget"
)

func TestBatchSaysHowFarACostIsKnown(t *testing.T) {
	for want, spent := range map[string]budget.Spent{
		"$1.50":          {Cost: 1.5},
		"cost unknown":   {Unpriced: true},
		"at least $1.50": {Cost: 1.5, Unpriced: true},
		"about $1.50":    {Cost: 1.5, Estimated: true},
	} {
		var table strings.Builder
		if err := printBatch(&table, []batch.Event{{Task: "a", State: batch.Done, Spent: spent}}); err != nil {
			t.Fatal(err)
		}
		if progress := describeSpent(spent); !strings.HasSuffix(table.String(), "  "+want+"\n") || !strings.HasSuffix(progress, ", "+want) {
			t.Errorf("want %q in:\n%s%s", want, &table, progress)
		}
	}
}
