package workspace

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"

	"pier/internal/hostfile"
	"pier/policy"
)

// A state says how the sandbox's path differs from the host's.
type state string

const (
	unchanged  state = ""
	stagedFile state = "file" // or link; it is in the store, under Data
	stagedDir  state = "dir"
	gone       state = "gone"
	// An emptied folder is gone while nothing in it shows. The host keeps it for what is hidden or held there.
	emptied state = "emptied"
)

// A staging is a change that has not reached the host.
type staging struct {
	State state  `json:"state,omitempty"`
	Data  string `json:"data,omitempty"`
	// Base is the digest of the host's file when the change began.
	Base string `json:"base,omitempty"`
	// Shown is the git config that the sandbox started from.
	Shown []byte `json:"shown,omitempty"`
	// Rule holds the change. It is nil for one that only passes through on its way to the host.
	Rule *policy.Rule `json:"rule,omitempty"`
	// Own marks a file of the sandbox's alone, such as one under a hidden name. It never reaches the host.
	Own bool `json:"own,omitempty"`
}

// marks are facts about a path that the sandbox must not be able to change by changing the tree.
type marks struct {
	Private  string `json:"private,omitempty"`  // the folder's name among the private ones
	Shared   bool   `json:"shared,omitempty"`   // a default would make the folder private or hide it, but it is part of the project
	Git      bool   `json:"git,omitempty"`      // it was a git directory
	MadeRepo bool   `json:"madeRepo,omitempty"` // the sandbox gave it a .git
	LostRepo bool   `json:"lostRepo,omitempty"` // the sandbox took its .git away
	Authored string `json:"authored,omitempty"` // the digest of what the sandbox wrote under a hidden name
}

// A record is all that is stored about one path.
type record struct {
	staging
	marks
}

// storedRecord is a record's file. The path is quoted, since JSON cannot hold every file name.
type storedRecord struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	record
}

func readRecord(file place) (string, record, error) {
	data, err := file.read(maxRecordBytes)
	if err != nil {
		return "", record{}, err
	}
	var stored storedRecord
	if err := json.Unmarshal(data, &stored); err != nil {
		return "", record{}, err
	}
	if err := hostfile.CheckVersion(stored.Version, storeVersion); err != nil {
		return "", record{}, err
	}
	path, _ := strconv.Unquote(stored.Path)
	if !filepath.IsLocal(path) || filepath.Clean(path) != path {
		return "", record{}, fmt.Errorf("%s is no path in the project", stored.Path)
	}
	return path, stored.record, nil
}

func recordFile(path string) string { return pathKey(path) + ".json" }

func pathKey(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:16])
}
