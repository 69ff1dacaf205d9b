package workspace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"pier/internal/hostfile"
	"pier/internal/plain"
	"pier/policy"
)

const (
	mountsFolder = "mounts" // in the project's held folder, with a store for each held mount
	originFile   = "origin"
)

// An origin says which mount a store belongs to, so that its changes can be found without the run that made them.
type origin struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	At      string `json:"at"`
}

// HeldMount returns the configuration for a folder of the user's, outside the project c, in which every change is held.
// The changes are kept with the project's, so the sandbox of another project does not see them.
// tree is host as this process reaches it, and at is where the sandbox finds it.
func (c Config) HeldMount(host, tree, at string) (Config, error) {
	o, key := origin{storeVersion, host, at}, pathKey(host+"\x00"+at)
	mount, err := o.config(tree, filepath.Join(c.Held, mountsFolder, key))
	if err == nil && c.Private != "" {
		mount.Private, mount.Seed = c.Private+"-"+key, c.Seed
		err = os.MkdirAll(mount.Private, 0o700)
	}
	if _, unrecorded := os.Stat(filepath.Join(mount.Held, originFile)); err == nil && unrecorded != nil {
		err = o.save(mount.Held)
	}
	return mount, err
}

func (o origin) config(tree, held string) (Config, error) {
	paths, err := policy.Paths{}.With(
		policy.PathRule{Kind: policy.Hold, Rule: policy.Rule{Pattern: "*", Layer: policy.BuiltIn, File: "the user's folder " + plain.Line(o.Host)}},
		// To run a script is not to change it.
		policy.PathRule{Kind: policy.Private, Rule: policy.Rule{Pattern: "__pycache__/", Layer: policy.BuiltIn}},
	)
	return Config{Project: Project{Root: o.Host}, Tree: tree, Mount: o.At, Held: held, Rules: Rules{Paths: paths}}, err
}

func (o origin) save(dir string) error {
	data, err := json.Marshal(o)
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	t, err := openTree(dir)
	if err != nil {
		return err
	}
	defer t.close()
	return place{t, originFile}.put(content{mode: 0o600, data: bytes.NewReader(data)})
}

// heldMounts returns the views of the mounts in which the project's sandbox has written anything.
func (v *View) heldMounts() ([]*View, error) {
	if v.mount != ProjectMount || v.unguarded() {
		return nil, nil
	}
	entries, _ := os.ReadDir(filepath.Join(v.config.Held, mountsFolder)) // most projects have none
	var views []*View
	for _, entry := range entries {
		dir := filepath.Join(v.config.Held, mountsFolder, entry.Name())
		if v.mounts[dir] == nil {
			view, err := openMount(dir)
			if errors.Is(err, fs.ErrNotExist) {
				continue // nothing was written, or the user's folder is gone
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", dir, err)
			}
			v.mounts[dir] = view
		}
		views = append(views, v.mounts[dir])
	}
	return views, nil
}

func openMount(dir string) (*View, error) {
	if _, err := os.Stat(filepath.Join(dir, stampFile)); err != nil {
		return nil, err
	}
	var o origin
	data, err := os.ReadFile(filepath.Join(dir, originFile))
	if err := cmp.Or(err, json.Unmarshal(data, &o)); err != nil {
		return nil, err
	}
	if err := hostfile.CheckVersion(o.Version, storeVersion); err != nil {
		return nil, err
	}
	config, err := o.config(o.Host, dir)
	if err != nil {
		return nil, err
	}
	return New(config)
}

// errLinkInMount stops what a diff would make look harmless: the host follows links among the user's own files.
var errLinkInMount = errors.New("a link there could bring any file of the host's into a later run; make it on the host")
