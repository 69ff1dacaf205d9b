package gitmeta

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"runtime/metrics"
	"strings"
	"testing"
)

// history commits twelve versions of a file, alike enough to be packed as deltas.
const history = `for i in $(seq 12); do seq $((2000 + i * 7)) | sed "s/^$i\$/x/" > file; git add file; git commit -qm $i; done`

func TestObjects(t *testing.T) {
	for name, format := range map[string]Format{"sha1": SHA1, "sha256": SHA256} {
		f := newFolder(t)
		f.sh("git init -q --object-format=" + name + " a; cd a; " + history)
		blobs := map[ID][]byte{}
		for id := range strings.FieldsSeq(f.sh("cd a; for i in $(seq 0 11); do git rev-parse HEAD~$i:file; done")) {
			raw, _ := hex.DecodeString(id)
			blobs[ID(raw)] = []byte(f.sh("git -C a cat-file blob "+id) + "\n")
		}
		for _, form := range [][2]string{
			{"a", "true"}, {"a", "git -C a repack -qadf"}, {"a", "git -C a -c repack.useDeltaBaseOffset=false repack -qadf"},
			{"a", "cd a/.git/objects/pack; rm *.idx; git index-pack --index-version=2,100 *.pack"},
			{"b", "git clone -q --shared a b"}, {"b", "echo ../../../a/.git/objects > b/.git/objects/info/alternates"},
		} {
			f.sh(form[1])
			objects := Objects{Root: f.root(), Dir: form[0] + "/.git", RootPath: f.dir}
			equal(t, "format", objects.Format(), format)
			for id, content := range blobs {
				got, err := objects.ReadBlob(id, 1<<20)
				_, tooLarge := objects.ReadBlob(id, int64(len(content)-1))
				_, missing := objects.ReadBlob(format.BlobID(content[1:]), 1<<20)
				if !bytes.Equal(got, content) || !errors.Is(tooLarge, ErrTooLarge) || !errors.Is(missing, fs.ErrNotExist) {
					t.Errorf("%s, %s: %v; %v; %v", name, form[1], err, tooLarge, missing)
				}
				if !objects.HasBlob(bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))) || objects.HasBlob(content[1:]) {
					t.Errorf("%s, %s: HasBlob is wrong", name, form[1])
				}
			}
		}
	}
}

func TestPlantedObjectsProveNothing(t *testing.T) {
	f := newFolder(t)
	secret := []byte("hunter2\n")
	id := SHA1.BlobID(secret).String()
	loose := fmt.Sprintf("a/.git/objects/%s/%s", id[:2], id[2:])
	f.sh("git init -q a; git init -q outside; echo hunter2 | git -C outside hash-object -w --stdin; mkdir $(dirname " + loose + ")")
	project := folder{t, f.dir + "/a", f.env}
	for _, plant := range []string{
		"touch " + loose,
		"cp a/.git/objects/$(echo hunter3 | git -C a hash-object -w --stdin | sed 's,..,&/,') " + loose,
		"ln -s $PWD/outside/" + loose[2:] + " " + loose,
		"echo $PWD/outside/.git/objects > a/.git/objects/info/alternates; echo ../../../outside/.git/objects >> a/.git/objects/info/alternates",
		"mkfifo " + loose + "; cd a/.git; rm config objects/info/alternates; mkfifo config objects/info/alternates objects/pack/x.idx",
	} {
		f.sh("rm -f " + loose + "; " + plant)
		if (Objects{Root: project.root(), Dir: ".git", RootPath: project.dir}).HasBlob(secret) {
			t.Errorf("fooled by: %s", plant)
		}
	}
}

func TestIndex(t *testing.T) {
	for name, format := range map[string]Format{"sha1": SHA1, "sha256": SHA256} {
		f := newFolder(t)
		f.sh("git init -q --object-format=" + name)
		empty, err := ReadIndex(f.root(), ".git", format)
		equal(t, "no index", err == nil && !empty.TracksUnder("src"), true)
		f.sh(`mkdir -p src/deep src-b target; for i in $(seq 200); do echo $i > src/deep/f$i; done; echo abc > src-b/x; chmod +x src-b/x
			touch -d @1700000000 src-b/x; git add src src-b; git commit -qm a`)
		for _, step := range []string{
			"true", "touch new; git add -N new", "git update-index --index-version 4",
			"git update-index --split-index; echo z > src/deep/f150; touch later; git add src later; git rm -q src/deep/f70",
			"git update-index --no-split-index; git add new; git commit -qm b; git sparse-checkout set --sparse-index src-b",
		} {
			f.sh(step)
			index, err := ReadIndex(f.root(), ".git", format)
			f.must(err)
			lines := strings.Split(f.sh("git ls-files -s --sparse"), "\n")
			equal(t, step+": count", len(index.records), len(lines))
			for _, line := range lines {
				want, path, _ := strings.Cut(line, " 0\t")
				entry, _ := index.Entry(path)
				equal(t, step+": "+path, fmt.Sprintf("%06o %s", entry.Mode, entry.ID), want)
			}
			entry, _ := index.Entry("src-b/x")
			equal(t, "stat", [2]int64{int64(entry.Size), entry.ModTime.Unix()}, [2]int64{4, 1700000000})
			equal(t, "folders", []bool{index.TracksUnder("src"), index.TracksUnder("sr"), index.TracksUnder("target")}, []bool{true, false, false})
		}
	}
}

func TestStagedIgnoresOnlyARefresh(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		f := newFolder(t)
		f.sh("git init -q --object-format=" + format + "; echo 1 >a; touch -d @1700000000 a; git add a")
		last, _ := Staged(f.read(".git/index"))
		for i, step := range []string{
			"touch -d @1700000001 a; git status", "git update-index --index-version 4",
			"git update-index --assume-unchanged a", "git update-index --skip-worktree a", "touch b; git add -N b", "git add b",
		} {
			f.sh(step)
			now, ok := Staged(f.read(".git/index"))
			equal(t, format+": "+step, ok && now == last, i < 2)
			last = now
		}
	}
}

func FuzzIndex(f *testing.F) {
	repo := newFolder(f)
	repo.sh("git init -q; mkdir a; touch a/b a/c")
	for _, step := range []string{"git add a", "git update-index --index-version 4", "git update-index --split-index"} {
		repo.sh(step)
		f.Add(string(repo.read(".git/index")))
	}
	f.Fuzz(func(t *testing.T, data string) {
		before, _ := Staged([]byte(data))
		if stamped := Restamp([]byte(data), SHA1, func(string, uint32) (uint32, uint32, bool) { return 1, 1, true }); stamped != nil {
			if after, _ := Staged(stamped); after != before {
				t.Errorf("new times change what is staged: %q", stamped)
			}
		}
		records, link, _ := parseIndex(data, int(SHA1))
		records, _ = joinSplit(records, records, link[min(len(link), int(SHA1)):])
		for _, r := range records {
			(&Index{records}).Entry(r.path)
		}
	})
}

func FuzzPack(f *testing.F) {
	repo := newFolder(f)
	repo.sh("git init -q; for i in 90 91 92; do seq $i > file; git add file; git commit -qm $i; done; git repack -qad; cp .git/objects/pack/*.idx i; cp .git/objects/pack/*.pack p")
	for line := range strings.Lines(repo.sh("git show-index < i")) {
		var offset int64
		var id []byte
		_, err := fmt.Sscanf(line, "%d %x", &offset, &id)
		repo.must(err)
		f.Add(repo.read("i"), repo.read("p"), offset, id)
	}
	f.Fuzz(func(t *testing.T, index, data []byte, offset int64, id []byte) {
		const budget = 1 << 20
		work, allocated := int64(budget), []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(allocated)
		before := allocated[0].Value.Uint64()
		p := &pack{bytes.NewReader(index), bytes.NewReader(data), int(SHA1), &work}
		_, _ = findInPack(p.index, ID(append(id, make([]byte, SHA1)...)[:SHA1]))
		_, _ = p.blob(offset)
		_, _ = p.applyDelta(id, data)
		if metrics.Read(allocated); allocated[0].Value.Uint64()-before > 16*budget {
			t.Errorf("it took %d bytes", allocated[0].Value.Uint64()-before)
		}
	})
}

func FuzzLooseObjectsAndRefs(f *testing.F) {
	repo := newFolder(f)
	repo.sh("git init -q; echo a >file; git add file; git commit -qm a; git pack-refs --all")
	id := SHA1.BlobID([]byte("a\n"))
	loose := fmt.Sprintf(".git/objects/%s/%s", id.String()[:2], id.String()[2:])
	repo.sh("chmod +w " + loose)
	f.Add(repo.read(loose), string(repo.read(".git/packed-refs")))
	f.Add([]byte{}, "../objects\n/\n# x\n")
	objects := Objects{Root: repo.root(), Dir: ".git", RootPath: repo.dir}
	f.Fuzz(func(t *testing.T, object []byte, text string) {
		repo := folder{t, repo.dir, nil}
		repo.write(loose, string(object))
		for _, name := range []string{"packed-refs", "HEAD", "objects/info/alternates"} {
			repo.write(".git/"+name, text)
		}
		if content, err := objects.ReadBlob(id, 1<<20); err == nil && string(content) != "a\n" {
			t.Errorf("the blob reads %q", content)
		}
		objects.Head(".git", objects.Branches())
	})
}
