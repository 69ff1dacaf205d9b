package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// tree returns a repository that is made once, and is put back as it was when the trial ends.
func (t *trial) tree(name string, fill func(dir string)) string {
	if t.trees[name] == "" {
		dir := filepath.Join(t.dir, name)
		t.check(os.MkdirAll(dir, 0o755))
		fill(dir)
		// One pack, as a clone has. Git would read files as new as the index again at each status, so they are made older.
		t.onHost(dir, `find . -type f -exec touch -d '1 hour ago' {} +
			git init -q; git -c core.bigFileThreshold=1 add -Af; git -c user.name=bench -c user.email= -c gc.auto=0 commit -qm tree; `+t.settle())
		t.trees[name] = dir
	}
	t.atEnd(func() error {
		_, err := t.tool("bash", "-ec", `cd "$0"; git checkout -q .; git clean -qfdx`, t.trees[name])
		return err
	})
	return t.trees[name]
}

// settle is a command that keeps the writing of a large input out of what is timed next.
func (t *trial) settle() string {
	if t.scale < 1 {
		return "true"
	}
	return "sync -f ."
}

const filesInFolder = 100

// wideTree has 50,000 files of one line, as pkgN/fM.go.
func (t *trial) wideTree() (dir string, folders int) {
	folders = t.size(500)
	return t.tree("wide", func(dir string) {
		for i := range folders * filesInFolder {
			folder, file := i/filesInFolder, i%filesInFolder
			t.write(fmt.Sprintf("%s/pkg%d/f%d.go", dir, folder, file), fmt.Sprintf("package p%d // %d\n", folder, file))
		}
	}), folders
}

func manyFiles(t *trial) {
	dir, folders := t.wideTree()
	t.inTree(count(folders*filesInFolder)+" files", dir, "pkg*/f0.go", `grep -rl '// 99$' pkg* | wc -l`)
}

func goSource(t *trial) {
	dir := t.tree("go", func(dir string) {
		root, err := t.tool("go", "env", "GOROOT")
		t.check(err)
		from := root + "/src"
		if t.scale < 1 {
			from += "/sync"
		}
		t.check(os.CopyFS(dir+"/src", os.DirFS(from)))
	})
	t.inTree("Go's source", dir, "src/*/doc.go", `grep -rl 'sync\.Mutex' src | wc -l`)
}

// inTree changes some of the files that match a pattern, and then searches. The host says what the search must find.
func (t *trial) inTree(label, dir, pattern, search string) {
	files := strings.Fields(t.onHost(dir, "ls "+pattern))
	var changes []turn
	for i := range t.repeats(20) + 1 {
		changes = append(changes, t.bash(fmt.Sprintf("echo // $((%d+1000)) >>%s; tail -1 %[2]s", i, files[i%len(files)]), fmt.Sprint("// ", i+1000)))
	}
	searches := slices.Repeat([]turn{t.bash("echo found $("+search+").", "found "+t.onHost(dir, search)+".")}, t.repeats(5))
	p := t.seen(dir)
	for range t.repeats(3) {
		run := p.run(changes[0])
		t.time(label+": first result", lead(3), run.arrived[1].Sub(run.began))
	}
	gaps := p.weigh(label, goal{}, script{calls: slices.Concat(changes, searches)}).gaps()
	t.time(label+": changing turn", lead(3), gaps[1:len(changes)]...)
	t.time(label+": grep turn", lead(0.75), gaps[len(changes):]...)
}

func undo(t *trial) {
	dir, folders := t.wideTree()
	p := t.newPlace(dir)
	p.run(t.bash("for file in pkg0/f?.go; do echo more >>$file; done; cat pkg0/f?.go | grep -c more", "10"))
	step := func(command, changed string) time.Duration {
		began := time.Now()
		t.output(p.command(t.pier(), command))
		took := time.Since(began)
		if got := t.onHost(dir, "cat pkg0/f?.go | grep more | wc -l"); got != changed {
			t.failf("after %s, %s files are changed", command, got)
		}
		return took
	}
	for range t.repeats(5) {
		t.time("undo of 10 files among "+count(folders*filesInFolder), goal{Under: 100}, step("undo", "0"))
		step("redo", "10")
	}
}
