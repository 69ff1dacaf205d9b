package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	"pier/agent"
	"pier/internal/slack"
)

// postponeCollection lets the heap reach 16 MB, in place of 4, before it is first collected. Most of what a start
// allocates stays in use, so earlier collections free little. resume ends the grace sooner.
func postponeCollection() (resume func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	usual := debug.SetGCPercent(400)
	resume = sync.OnceFunc(func() { debug.SetGCPercent(usual) })
	runtime.AddCleanup(new(*byte), func(resume func()) { resume() }, resume)
	return resume
}

// settleOnceStarted slows the runtime down after the first call. From then on a run does one thing at a time,
// and over a tenth of each turn would go to waking idle threads.
func settleOnceStarted(s *agent.Session, resumeCollection func()) {
	settle := sync.OnceFunc(func() {
		if resumeCollection(); os.Getenv("GOMAXPROCS") == "" {
			runtime.GOMAXPROCS(1)
			slack.Loosen()
		}
	})
	s.Subscribe(func(event agent.Event) {
		if _, ok := event.(agent.ToolEnd); ok {
			settle()
		}
	})
}
