package gitmeta

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Format is the hash by which a repository names its objects, given as its size in bytes.
type Format int

// The object formats.
const (
	SHA1   Format = sha1.Size
	SHA256 Format = sha256.Size
)

// An ID is the name of an object, as raw bytes.
type ID string

func (id ID) String() string { return hex.EncodeToString([]byte(id)) }

// BlobID returns the name that content has as a blob.
func (f Format) BlobID(content []byte) ID { return f.ID(Blob, content) }

// ID returns the name of an object.
func (f Format) ID(kind Kind, content []byte) ID {
	hash := f.Hash(kind, int64(len(content)))
	hash.Write(content)
	return ID(hash.Sum(nil))
}

// Hash returns a hash whose sum, once size bytes are written to it, is the name of that object.
func (f Format) Hash(kind Kind, size int64) hash.Hash {
	sum := sha1.New()
	if f == SHA256 {
		sum = sha256.New()
	}
	sum.Write(kind.Header(size))
	return sum
}

// Objects reads the objects of a repository: loose, packed, and in alternates beneath the root.
// It keeps nothing between calls, so it is never out of date and is safe for concurrent use.
type Objects struct {
	Root Root
	// Dir is the git directory that holds "objects" and "config", relative to Root. A linked worktree's is its commondir.
	Dir string
	// RootPath is the absolute path by which the repository's files know Root. Absolute alternates need it.
	RootPath string
}

// ErrTooLarge is returned for a blob that is over the caller's limit.
var ErrTooLarge = errors.New("the git object is too large")

var errCorrupt = errors.New("the git object is damaged")

const (
	maxAlternates = 16
	maxPackFiles  = 8192
)

// Format returns the repository's object format.
func (o Objects) Format() Format {
	config, _ := ReadFile(o.Root, path.Join(o.Dir, "config"), MaxConfig)
	entries, _ := ParseConfig(config)
	if slices.Contains(entries, ConfigEntry{Section: "extensions", Name: "objectformat", Value: "sha256"}) {
		return SHA256
	}
	return SHA1
}

// HasBlob reports whether git could print content: whether it is a blob, as it is or with its CRLFs as LFs.
// The blob is read back, as a file of the right name proves nothing.
func (o Objects) HasBlob(content []byte) bool {
	format := o.Format()
	has := func(content []byte) bool {
		_, err := o.ReadBlob(format.BlobID(content), int64(len(content)))
		return err == nil
	}
	return has(content) || bytes.Contains(content, []byte("\r\n")) && has(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))
}

// ReadBlob returns a blob of at most limit bytes, checked against its id. A missing one is [fs.ErrNotExist].
func (o Objects) ReadBlob(id ID, limit int64) ([]byte, error) { return o.Read(Blob, id, limit) }

// Read is ReadBlob for any kind of object.
func (o Objects) Read(kind Kind, id ID, limit int64) ([]byte, error) {
	format := Format(len(id))
	if format != SHA1 && format != SHA256 {
		return nil, fmt.Errorf("%q is not an object id", id.String())
	}
	failure, work := fs.ErrNotExist, int64(maxWork)
	try := func(content []byte, err error) ([]byte, bool) {
		if err == nil && format.ID(kind, content) != id {
			err = errCorrupt
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = err
		}
		return content, err == nil
	}
	for _, dir := range o.objectDirs() {
		if content, ok := try(o.loose(path.Join(dir, id.String()[:2], id.String()[2:]), kind, limit)); ok {
			return content, nil
		}
		for _, name := range readNames(o.Root, path.Join(dir, "pack"), maxPackFiles) {
			if name, isIndex := strings.CutSuffix(name, ".idx"); isIndex {
				if content, ok := try(readPacked(o.Root, path.Join(dir, "pack", name), id, limit, &work)); ok {
					return content, nil
				}
			}
		}
	}
	return nil, fmt.Errorf("%s %s: %w", kind, id, failure)
}

func (o Objects) objectDirs() []string {
	dirs := []string{path.Join(o.Dir, "objects")}
	for i := 0; i < len(dirs); i++ {
		alternates, _ := ReadFile(o.Root, path.Join(dirs[i], "info/alternates"), 64<<10)
		for line := range strings.Lines(string(alternates)) {
			line = strings.TrimSuffix(line, "\n")
			dir := path.Join(dirs[i], line)
			if path.IsAbs(line) {
				dir = strings.TrimPrefix(path.Clean(line), o.RootPath+"/")
			}
			usable := fs.ValidPath(dir) && !strings.HasPrefix(line, "#") && (o.RootPath != "" || !path.IsAbs(line))
			if usable && len(dirs) <= maxAlternates && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

// maxDeflated bounds the input for size bytes of output, as a stream of empty blocks could go on for ever.
func maxDeflated(size int64) int64 { return size + size/8 + 4096 }

func (o Objects) loose(name string, kind Kind, limit int64) ([]byte, error) {
	f, err := openRegular(o.Root, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	stream, err := zlib.NewReader(io.LimitReader(f, maxDeflated(min(limit, maxObject))))
	if err != nil {
		return nil, errCorrupt
	}
	r := bufio.NewReaderSize(stream, 64)
	head, _ := r.ReadSlice(0)
	digits, fits := strings.CutPrefix(strings.TrimSuffix(string(head), "\x00"), string(kind)+" ")
	size, err := strconv.ParseUint(digits, 10, 63)
	if !fits || err != nil {
		return nil, errCorrupt
	}
	return readExactly(r, int64(size), limit)
}

func readExactly(r io.Reader, size, limit int64) ([]byte, error) {
	if size > min(limit, maxObject) {
		return nil, ErrTooLarge
	}
	content := make([]byte, size)
	if _, err := io.ReadFull(r, content); err != nil {
		return nil, errCorrupt
	}
	return content, nil
}
