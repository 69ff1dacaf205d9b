// Bench measures pier beside Pi and Codex, and prints the tables of docs/performance.md.
//
// The model is a script on loopback that answers at once, so the times are the agents' own. Each workload checks that
// its work was done. docs/benchmarks.md says how to run it and what each figure is.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run prints what it has measured even if a trial fails or ctx ends. A missed goal is no error.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	options, err := parse(args, stderr)
	if err != nil {
		return err
	}
	plan, err := options.plan()
	if err != nil {
		return err
	}
	lab, err := newLab(ctx, options, plan, stderr)
	if err != nil {
		return err
	}
	began := time.Now()
	var failures []error
	for _, entry := range plan {
		if ctx.Err() != nil {
			break
		}
		started := time.Now()
		err := lab.try(entry)
		fmt.Fprintf(stderr, "%5.1f s  %s\n", time.Since(started).Seconds(), entry)
		if err != nil {
			fmt.Fprintln(stderr, "        ", err)
		}
		if err != nil && !errors.Is(err, errSkipped) {
			failures = append(failures, fmt.Errorf("%s failed", entry))
		}
		// A long run that is killed keeps what it has.
		if options.json != "" {
			if err := writeJSON(options.json, lab.results.rows()); err != nil {
				failures = append(failures, err)
				break
			}
		}
	}
	fmt.Fprintf(stderr, "%5.1f s  in all\n", time.Since(began).Seconds())
	return errors.Join(append(failures, ctx.Err(), writeMarkdown(stdout, lab.results.rows()), os.RemoveAll(lab.dir))...)
}
