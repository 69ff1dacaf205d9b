package e2e

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pier/sandbox/sandboxtest"
)

// A sample is the project, PIER_HOME and batch results that a release of pier left, in testdata/stored.
// What depends on the machine is spelled @NAME@, in paths and in text. So that git keeps all of it and obeys none of it,
// a name that starts with a dot has "dot" in front, and an empty folder has a file named "empty".
type sample struct {
	*world
	server *guardedServer // the MCP server that the user has signed in to
	review string
}

const emptyMark = "empty"

// machineWords returns pairs of a placeholder and what it stands for here.
// It derives pier's ids by itself, since a release that derived them otherwise would find nothing.
func (s *sample) machineWords(t *testing.T) [][2]string {
	digest := func(size int, parts ...string) string {
		sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
		return fmt.Sprintf("%x", sum[:size])
	}
	id := func(root string) string { return digest(8, s.PierHome, root) }
	state, task := s.PierHome+"/projects/"+id(s.Project), id(s.Outside+"/results/unfinished")
	return [][2]string{
		{"@PROJECT@", id(s.Project)},
		{"@REVIEW-TREE@", id(state + "/reviews/" + s.review + "/tree")},
		{"@TASK@", task},
		{"@TASK-TREE@", id(state + "/tasks/" + task + "/tree")},
		{"@SKILLS@", digest(16, s.PierHome+"/skills", "/skills/user")},
		{"@ROOT@", s.root},
		{"@ROOT-DASHED@", strings.ReplaceAll(s.root, "/", "-")},
		{"@IMAGE@", sandboxtest.Image(t)},
		{"@PORT@", fmt.Sprintf(":%d", s.server.port)},
		{"@PORTS@", fmt.Sprintf("[%d]", s.server.port)},
	}
}

// isSealed reports whether a file's bytes are covered by hashes or offsets, and so cannot be respelled.
func isSealed(data []byte) bool {
	return bytes.ContainsRune(data, 0) || bytes.Contains(data, []byte(`"prev":"`))
}

// copyRespelled copies a tree. It drops the marks of empty folders that it finds.
func copyRespelled(from, to string, names, text *strings.Replacer) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		target := to + names.Replace(path[len(from):])
		if err != nil || entry.IsDir() {
			return cmp.Or(err, os.MkdirAll(target, 0o755), os.Chmod(target, 0o755))
		}
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() || entry.Name() == emptyMark {
			return err
		}
		data, err := os.ReadFile(path)
		if !isSealed(data) {
			data = []byte(text.Replace(string(data)))
		}
		mode := 0o644 | info.Mode()&0o100/0o100*0o111
		return cmp.Or(err, os.WriteFile(target, data, mode), os.Chmod(target, mode))
	})
}

// save writes the sample to a folder.
func (s *sample) save(t *testing.T, folder string) {
	var pairs []string
	for _, word := range s.machineWords(t) {
		pairs = append(pairs, word[1], word[0])
	}
	for _, part := range []string{"project", "pier", "outside/results"} {
		err := copyRespelled(s.root+"/"+part, folder+"/"+part, strings.NewReplacer(append(pairs, "/.", "/dot.")...), strings.NewReplacer(pairs...))
		if err != nil {
			t.Fatal(err)
		}
	}
	s.run(t, "find", folder, "-type", "d", "-empty", "-exec", "sh", "-c", `touch "$0/`+emptyMark+`"`, "{}", ";")
	for name, data := range filesUnder(t, folder) {
		if strings.Contains(data, filepath.Base(s.root)) {
			t.Errorf("%s has a path of this machine's", name)
		}
	}
}

// openSample returns a world that has what a sample holds, as if it had been restored from a backup.
func openSample(t *testing.T, folder string) *sample {
	t.Helper()
	s := &sample{world: newWorld(t), server: startGuardedServer(t)}
	reviews, _ := filepath.Glob(folder + "/pier/projects/*/reviews/*/review.json")
	if len(reviews) != 1 {
		t.Fatalf("the sample's reviews: %q", reviews)
	}
	s.review = filepath.Base(filepath.Dir(reviews[0]))
	var pairs []string
	for _, word := range s.machineWords(t) {
		pairs = append(pairs, word[:]...)
	}
	if err := copyRespelled(folder, s.root, strings.NewReplacer(slices.Concat(pairs, []string{"/dot.", "/."})...), strings.NewReplacer(pairs...)); err != nil {
		t.Fatal(err)
	}
	return s
}

// filesUnder returns the content of each regular file in a tree, by its path there.
func filesUnder(t *testing.T, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path[len(root)+1:]] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
