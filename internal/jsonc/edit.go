package jsonc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"pier/internal/hostfile"
)

// Delete, as the value to save, removes what is there.
type Delete struct{}

// Append, as a name, stands for a new last item of a list. An existing item's name is its number.
const Append = "\x00append"

// Save sets one value in a JSON file of the user's, under a chain of names. The rest stays, comments included.
// A file that cannot be parsed is left alone.
func Save(path string, value any, names ...string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// Two runs that save at once must not drop each other's value. A file system with no locks for folders goes without.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		defer dir.Close()
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX)
	}
	return save(filepath.Dir(path), filepath.Base(path), 0o600, value, names)
}

// SaveInProject is [Save] for a file below root, which no link can lead out of.
func SaveInProject(root, path string, value any, names ...string) error {
	rel, err := filepath.Rel(root, path)
	if err != nil {
		return err
	}
	return save(root, rel, 0o644, value, names)
}

func save(dir, name string, mode fs.FileMode, value any, names []string) error {
	path := filepath.Join(dir, name)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var data []byte
	switch info, err := root.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	case !info.Mode().IsRegular() || info.Size() > MaxSize:
		return fmt.Errorf("%s is not a plain file of at most %d MiB", path, MaxSize>>20)
	default:
		mode = info.Mode().Perm()
		if data, err = root.ReadFile(name); err != nil {
			return err
		}
	}
	if data, err = edit(path, data, value, names); err != nil {
		return err
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return hostfile.Replace(root, name, mode, func(file *os.File) error {
		_, err := file.Write(data)
		return cmp.Or(err, file.Chmod(mode), file.Sync())
	})
}

func edit(path string, data []byte, value any, names []string) ([]byte, error) {
	strict, err := Standardize(path, data)
	if err != nil {
		return nil, err
	}
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Standardize has done the same
	text := string(data) + "\n"
	if string(bytes.TrimSpace(strict)) == "null" {
		text = strings.TrimLeft(strings.TrimSuffix(strings.TrimSpace(text), "null")+"\n{\n}\n", "\n")
	}
	root, err := hujson.Parse([]byte(text))
	if err == nil {
		err = set(&root, names, value, "\n")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return append(bytes.TrimRight(root.Pack(), "\r\n"), '\n'), nil
}

// set changes node, whose own line starts with indent.
func set(node *hujson.Value, names []string, value any, indent string) error {
	if len(names) == 0 {
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent(indent[1:], "  ")
		err := encoder.Encode(value)
		node.Value = hujson.Literal(bytes.TrimSpace(encoded.Bytes()))
		return err
	}
	_, deleting := value.(Delete)
	removing, inner := deleting && len(names) == 1, indent+"  "
	// A comment after the last item stays on its line.
	room := func(after *hujson.Extra) hujson.Extra {
		before := append(bytes.Clone(bytes.TrimRight(*after, " \t\r\n")), inner...)
		*after = []byte(indent)
		return before
	}
	if literal, ok := node.Value.(hujson.Literal); ok && string(literal) == "null" {
		if node.Value = new(hujson.Object); names[0] == Append {
			node.Value = new(hujson.Array)
		}
	}
	switch holder := node.Value.(type) {
	case *hujson.Object:
		named := func(m hujson.ObjectMember) bool {
			return gjson.ParseBytes(m.Name.Value.(hujson.Literal)).Str == names[0]
		}
		if removing {
			holder.Members = slices.DeleteFunc(holder.Members, named)
			return nil
		}
		// Of two members with one name, the later counts.
		for i, member := range slices.Backward(holder.Members) {
			if named(member) {
				return set(&holder.Members[i].Value, names[1:], value, inner)
			}
		}
		if deleting {
			return nil
		}
		if names[0] != Append {
			holder.Members = append(holder.Members, hujson.ObjectMember{
				Name:  hujson.Value{BeforeExtra: room(&holder.AfterExtra), Value: hujson.String(names[0])},
				Value: hujson.Value{BeforeExtra: []byte(" "), Value: hujson.Literal("null")},
			})
			return set(&holder.Members[len(holder.Members)-1].Value, names[1:], value, inner)
		}
	case *hujson.Array:
		i, err := strconv.Atoi(names[0])
		if names[0] == Append {
			i, err = len(holder.Elements), nil
			holder.Elements = append(holder.Elements, hujson.Value{BeforeExtra: room(&holder.AfterExtra), Value: hujson.Literal("null")})
		}
		switch {
		case err != nil || i < 0 || i >= len(holder.Elements):
		case removing:
			holder.Elements = slices.Delete(holder.Elements, i, i+1)
			return nil
		default:
			return set(&holder.Elements[i], names[1:], value, inner)
		}
	}
	if names[0] == Append {
		return errors.New("there is no list to add to")
	}
	return fmt.Errorf("there is no object to hold %q", names[0])
}
