package cli

import (
	"runtime"
	"sync"

	"pier/agent"
	"pier/internal/slack"
)

// loosenOnceStarted waits for the first call's end. Until then pier often blocks in the kernel, and starts programs that would inherit the slack.
func loosenOnceStarted(s *agent.Session) {
	if runtime.GOMAXPROCS(0) > 1 {
		return
	}
	loosen := sync.OnceFunc(slack.Loosen)
	s.Subscribe(func(event agent.Event) {
		if _, ok := event.(agent.ToolEnd); ok {
			loosen()
		}
	})
}
