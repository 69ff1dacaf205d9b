// Sdk is the program through which the benchmarks measure the Go SDK. It runs one prompt, and takes -c as pier does.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"

	"pier/agent"
)

func main() {
	resume := flag.Bool("c", false, "continue the latest session")
	flag.Parse()
	session, err := agent.New(agent.Config{Storage: agent.Storage{Continue: *resume}, Stderr: os.Stderr})
	if err != nil {
		log.Fatal(err)
	}
	_, err = session.Prompt(context.Background(), flag.Arg(0))
	if err := errors.Join(err, session.Close()); err != nil {
		log.Fatal(err)
	}
}
