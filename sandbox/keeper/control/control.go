// Package control is what pier, the keeper and the guest agree on: where things are mounted, and what pier
// can ask of the keeper. Both ends of this protocol are trusted; the guest never takes part in it.
package control

import (
	"encoding/json"
	"path"
	"time"

	"pier/sandbox/workspace"
	"pier/sandbox/workspace/history"
)

// The sandbox's user.
const (
	UID = 1000
	GID = 1000
)

// GuestTmp is where the work container has [TmpDir].
const GuestTmp = "/tmp"

// Paths in the keeper's container.
const (
	RunDir         = "/run/pier" // a folder of the host's, for the socket and the log
	HeldDir        = "/held"
	CheckpointsDir = "/checkpoints"
	StateDir       = "/state"
	HomeDir        = "/volumes/home"
	TmpDir         = "/volumes/tmp"
	SideDir        = RunDir + "/side" // side containers have it too, read-only, at [SideLink]
	RelayDir       = "/dev/shm"       // has the socket in place of RunDir, where the engine is in a VM
)

// Files in those folders.
const (
	SocketName = "keeper.sock"
	LogName    = "keeper.log"
	LinkName   = ".pier-link" // in TmpDir, until the guest has connected
)

// StartTimeout is how long each of the three waits for the others at the start.
const StartTimeout = 2 * time.Minute

// Settings is the keeper's argument.
type Settings struct {
	User    User
	Project workspace.Project
	Trees   []Tree
	Private string // names this container's private folders in StateDir
	Seed    bool   // what the host has installed in the project can run in the sandbox
	VM      bool   // the engine has a kernel of its own
}

// A User is the person who runs pier, as the host knows them.
type User struct {
	UID, GID int
	Groups   []int
}

// A Tree is a folder of the host that the keeper serves to the sandbox.
type Tree struct {
	Host     string
	At       string // in the work container
	ReadOnly bool
	Hold     bool // the sandbox may change it all the same, and every change is held
}

// Source is where the keeper has the folder that it serves at a path.
func Source(at string) string { return path.Join("/raw", at) }

// A Purpose is the first byte on a connection to the keeper.
type Purpose byte

const (
	// Commands is followed by one line of JSON for each [Request] and [Reply]. A run is attached while it stays open.
	Commands Purpose = 'c'
	// Stream has the keeper hand the connection itself to the guest.
	Stream Purpose = 's'
)

// Terms are the conditions on which a run is in a container.
type Terms struct {
	ShareKey string
	Rules    json.RawMessage // a [workspace.Rules]; as bytes, the keeper can see at once that they have not changed
}

// NewTerms encodes the rules.
func NewTerms(shareKey string, rules workspace.Rules) (Terms, error) {
	encoded, err := json.Marshal(rules)
	return Terms{shareKey, encoded}, err
}

// A Mark is the point at which a call began.
type Mark uint64

// An Op is what a request asks for. [Client] describes each.
type Op string

// The ops. OpRetire must never change: it is how a newer pier replaces an older one's container.
const (
	OpAttach   Op = "attach"
	OpSetTerms Op = "terms"
	OpClaim    Op = "claim"
	OpBegin    Op = "begin"
	OpEnd      Op = "end"
	OpSide     Op = "side"
	OpRetire   Op = "retire"
)

// A Request goes from pier to the keeper.
type Request struct {
	Op    Op
	Terms *Terms        `json:",omitempty"`
	Idle  time.Duration `json:",omitempty"`
	Mark  Mark          `json:",omitempty"`
	Call  history.Call  `json:",omitzero"` // what a checkpoint is put down to
}

// A Reply answers the oldest request that has no answer yet.
type Reply struct {
	Error  Error             `json:",omitempty"`
	Busy   bool              `json:",omitempty"` // refused for another run's sake
	Shared bool              `json:",omitempty"` // another run is in the container
	Mark   Mark              `json:",omitempty"`
	Report *workspace.Report `json:",omitempty"`
}

// An Error is a failure that the keeper reported.
type Error string

func (e Error) Error() string { return string(e) }
