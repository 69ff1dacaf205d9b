package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"runtime"

	"pier/internal/slack"
	"pier/sandbox/embedded/supervisor"
	"pier/sandbox/guest"
	"pier/sandbox/keeper"
	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
	"pier/sandbox/workspace"
)

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "serve" && os.Getpid() == 1:
		return keeper.Join(guest.New().Serve, workspace.Nudge)
	case len(args) == 2 && args[0] == "serve" && os.Getpid() == 1:
		var settings control.Solo
		if err := json.Unmarshal([]byte(args[1]), &settings); err != nil {
			return err
		}
		return keeper.Solo(settings, func() func(io.ReadWriteCloser) { return guest.New().Serve })
	case len(args) == 2 && args[0] == "keep" && os.Getpid() == 1:
		var settings control.Settings
		if err := json.Unmarshal([]byte(args[1]), &settings); err != nil {
			return err
		}
		// The filter answers under one lock, and a second thread would only be woken to find nothing to do.
		runtime.GOMAXPROCS(1)
		slack.Loosen()
		return keeper.Run(settings)
	case len(args) > 0 && args[0] == "supervise":
		return supervisor.Run(len(args) > 1)
	case len(args) == 3 && args[0] == "copy-folder":
		return guest.CopyFolder(args[1], args[2])
	case len(args) == 1 && args[0] == "relay":
		return control.Relay(stdio{os.Stdin, os.Stdout}, path.Join(control.RelayDir, control.SocketName))
	case len(args) == 1 && args[0] == "setup" && os.Getpid() == 1:
		return guest.ServeSetUp()
	case len(args) == 2 && args[0] == "service" && os.Getpid() == 1:
		var service wire.Service
		if err := json.Unmarshal([]byte(args[1]), &service); err != nil {
			return err
		}
		return guest.Supervise(service)
	case len(args) == 1 && args[0] == "pipe":
		return guest.Pipe()
	case len(args) == 2 && args[0] == "pipe":
		return guest.PipeTo(args[1])
	case len(args) > 1 && args[0] == "pod":
		return inPod(args[1], args[2:])
	case len(args) > 2 && args[0] == "as":
		return guest.Become(args[1], args[2:])
	case len(args) > 4 && args[0] == "fence":
		return guest.Fence(args[1], args[2] == "required", args[3], args[4:])
	case len(args) == 4 && args[0] == "send":
		return send(args[1], args[2], args[3])
	case len(args) > 0 && args[0] == "ssh":
		os.Exit(guest.SSH(args[1:]))
	}
	return errors.New("pier starts this program in its containers; run pier instead")
}

type stdio struct {
	io.Reader
	io.WriteCloser
}
