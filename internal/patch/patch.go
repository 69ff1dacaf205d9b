// Package patch prints changes to files as git does, so that `git apply` takes them, and merges two changes to one text.
package patch

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/rogpeppe/go-internal/diff"

	"pier/internal/plain"
	"pier/sandbox/workspace/gitmeta"
)

// The largest file that is compared line by line.
const (
	MaxText  = 16 << 20
	maxLines = 1_000_000
)

// A Side is one version of a file or a link. The zero Side is no file.
type Side struct {
	Mode uint32 // as stat gives it, with the type
	Size int64
	// Open reads the content, or where the link points. It may be called more than once.
	Open func() (io.ReadCloser, error)
}

// Bytes returns the side that holds data.
func Bytes(mode uint32, data []byte) Side {
	return Side{mode, int64(len(data)), func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }}
}

// WriteTo copies the content to w.
func (s Side) WriteTo(w io.Writer) (int64, error) {
	if s.Mode == 0 {
		return 0, nil
	}
	content, err := s.Open()
	if err != nil {
		return 0, err
	}
	defer content.Close()
	// Most files are small, and a whole buffer for each would keep the collector busy.
	return io.CopyBuffer(w, content, make([]byte, min(max(s.Size, 512), 32<<10)))
}

// Text returns the content, unless it is binary or too large to compare.
func (s Side) Text() (text []byte, ok bool, err error) {
	if s.Size > MaxText {
		return nil, false, nil
	}
	var content bytes.Buffer
	_, err = s.WriteTo(&content)
	text = content.Bytes()
	return text, err == nil && !bytes.Contains(text, []byte{0}) && bytes.Count(text, []byte("\n")) <= maxLines, err
}

// A File is a change to one path.
type File struct {
	Path     string
	Old, New Side
}

// A Printer writes patches. Nothing that it writes can steer a terminal.
type Printer struct {
	// Terminal is for a reader: odd characters are spelled out, and binary content is left out.
	Terminal bool
	// Format names the blobs of binary files, which git checks. Zero is SHA-1.
	Format gitmeta.Format
}

// Write writes the patch for one file, or nothing if git would see no change.
func (p Printer) Write(w io.Writer, f File) error {
	before, after := gitmeta.TreeMode(f.Old.Mode), gitmeta.TreeMode(f.New.Mode)
	if before != 0 && after != 0 && (before == gitmeta.ModeLink) != (after == gitmeta.ModeLink) {
		return cmp.Or(p.Write(w, File{Path: f.Path, Old: f.Old}), p.Write(w, File{Path: f.Path, New: f.New}))
	}
	oldID, err := p.id(f.Old)
	newID, errToo := p.id(f.New)
	if err := cmp.Or(err, errToo); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	from, to := quote("a/"+f.Path), quote("b/"+f.Path)
	header, mode := fmt.Sprintf("diff --git %s %s\n", from, to), ""
	switch {
	case before == after && oldID == newID:
		return nil
	case before == after:
		mode = fmt.Sprintf(" %o", after)
	case before == 0:
		header, from = header+fmt.Sprintf("new file mode %o\n", after), "/dev/null"
	case after == 0:
		header, to = header+fmt.Sprintf("deleted file mode %o\n", before), "/dev/null"
	default:
		header += fmt.Sprintf("old mode %o\nnew mode %o\n", before, after)
	}
	if oldID != newID {
		header += fmt.Sprintf("index %s..%s%s\n", oldID, newID, mode)
	}
	if _, err := io.WriteString(w, header); err != nil || oldID == newID {
		return err
	}
	return p.writeContent(w, f, from, to)
}

func (p Printer) writeContent(w io.Writer, f File, from, to string) error {
	before, wasText, err := f.Old.Text()
	after, isText, errToo := f.New.Text()
	if err := cmp.Or(err, errToo); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	if !wasText || !isText {
		if p.Terminal {
			_, err := fmt.Fprintf(w, "Binary files %s and %s differ\n", from, to)
			return err
		}
		return writeBinary(w, f)
	}
	text := string(hunks(before, after))
	if text == "" {
		return nil
	}
	text = fmt.Sprintf("--- %s\n+++ %s\n%s", endName(from), endName(to), text)
	switch {
	case p.Terminal:
		text = plain.Visible(text)
	case steers(text):
		// A pipe often ends at a terminal. Git gets the exact bytes, and the reader a comment that spells them out.
		if err := writeBinary(w, f); err != nil {
			return err
		}
		text = Comment(text)
	}
	_, err = io.WriteString(w, text)
	return err
}

// Comment makes text safe to show, and something that git and patch pass over.
func Comment(text string) string {
	var out strings.Builder
	for line := range strings.Lines(plain.Visible(text)) {
		out.WriteString("# " + line)
	}
	return out.String()
}

func steers(text string) bool {
	return strings.ContainsFunc(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) bool {
		return unicode.IsControl(r) && !strings.ContainsRune("\n\t\f", r)
	})
}

func hunks(before, after []byte) []byte {
	_, found, _ := bytes.Cut(diff.Diff("a", before, "b", after), []byte("+++ b\n"))
	return found
}

func (p Printer) id(s Side) (gitmeta.ID, error) {
	format := cmp.Or(p.Format, gitmeta.SHA1)
	if s.Mode == 0 {
		return gitmeta.ID(make([]byte, format)), nil
	}
	hash := format.Hash(gitmeta.Blob, s.Size)
	_, err := s.WriteTo(hash)
	return gitmeta.ID(hash.Sum(nil)), err
}

// quote writes a name in C's notation if it has anything but plain ASCII.
func quote(name string) string {
	var out []byte
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			out = append(out, '\\', b)
		case b < ' ' || b > '~':
			out = fmt.Appendf(out, `\%03o`, b)
		default:
			out = append(out, b)
		}
	}
	if len(out) == len(name) {
		return name
	}
	return `"` + string(out) + `"`
}

// endName marks where a name with spaces ends.
func endName(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}
