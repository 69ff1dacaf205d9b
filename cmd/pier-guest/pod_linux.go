package main

import (
	"encoding/json"
	"errors"

	"pier/sandbox/guest"
	"pier/sandbox/keeper"
	"pier/sandbox/wire"
)

// inPod runs the commands that stand in for what a pod lacks.
func inPod(command string, args []string) error {
	switch {
	case command == "load" && len(args) == 1:
		var load wire.Load
		if err := json.Unmarshal([]byte(args[0]), &load); err != nil {
			return err
		}
		return guest.Load(load)
	case command == "limit" && len(args) > 1:
		var limits map[string]uint64
		if err := json.Unmarshal([]byte(args[0]), &limits); err != nil {
			return err
		}
		return guest.Limit(limits, args[1:])
	case command == "confine" && len(args) > 0:
		return keeper.Confined(args)
	case command == "door":
		return guest.PipeTo(wire.PodDoor)
	case command == "listen":
		return guest.Listen()
	case command == "reach":
		guest.Reach(args)
		return nil
	}
	return errors.New("unknown command " + command)
}
