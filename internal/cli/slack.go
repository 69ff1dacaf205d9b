package cli

import (
	"os"
	"runtime"
	"sync"

	"pier/agent"
	"pier/internal/slack"
)

// settleOnceStarted slows the runtime down after the first call. From then on a run does one thing at a time,
// and over a tenth of each turn would go to waking idle threads.
func settleOnceStarted(s *agent.Session) {
	if os.Getenv("GOMAXPROCS") != "" {
		return
	}
	settle := sync.OnceFunc(func() {
		runtime.GOMAXPROCS(1)
		slack.Loosen()
	})
	s.Subscribe(func(event agent.Event) {
		if _, ok := event.(agent.ToolEnd); ok {
			settle()
		}
	})
}
