package adopt

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"pier/internal/bounded"
	"pier/internal/jsonc"
)

// settings copies the file as it is, unless it trusts every project or has paths that would lead nowhere from pier's folder.
func (a *adoption) settings(pi string) error {
	const name, trust = "settings.json", "defaultProjectTrust"
	path := filepath.Join(a.from, name)
	data, err := bounded.ReadFile(path, jsonc.MaxSize)
	if err != nil {
		return err
	}
	clean, err := jsonc.Standardize(path, data)
	if err != nil {
		return err
	}
	edited, moved, err := anchorPaths(clean, pi)
	if err == nil && gjson.GetBytes(clean, trust).Str == "always" {
		a.skip(trust, "trust in a project is for you to give again")
		edited, err = sjson.DeleteBytes(edited, trust)
	}
	if err != nil {
		return err
	}
	if !bytes.Equal(edited, clean) {
		data = edited
	}
	created, err := a.create(name, data, 0o600)
	if created {
		a.Copied = append(a.Copied, name)
		for _, path := range moved {
			a.Copied = append(a.Copied, "the setting's path to "+path+", which is read where it is")
		}
	}
	return err
}

// anchorPaths gives in full each relative path to something that is not copied.
func anchorPaths(settings []byte, pi string) (_ []byte, moved []string, err error) {
	for _, list := range []string{"skills", "prompts", "themes", "extensions", "packages"} {
		for i, item := range gjson.GetBytes(settings, list).Array() {
			place := fmt.Sprint(list, ".", i)
			if item.IsObject() {
				item, place = item.Get("source"), place+".source"
			}
			path := strings.TrimLeft(item.Str, "+-")
			top, _, _ := strings.Cut(filepath.Clean(path), "/")
			if _, missing := os.Lstat(filepath.Join(pi, path)); missing != nil || path == "" || filepath.IsAbs(path) || copiedAsItIs(top) {
				continue
			}
			sign, full := strings.TrimSuffix(item.Str, path), filepath.Join(pi, path)
			if settings, err = sjson.SetBytes(settings, place, sign+full); err != nil {
				return nil, nil, err
			}
			moved = append(moved, full)
		}
	}
	return settings, moved, nil
}
