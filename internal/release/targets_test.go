package main

import (
	"cmp"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

type importer func(path string) *types.Package

func (i importer) Import(path string) (*types.Package, error) { return i(path), nil }

// Compiling for another system takes minutes, and so does go vet. The types alone, without the libraries' functions, take seconds.
func TestOtherTargetsTypeCheck(t *testing.T) {
	positions, parsed := token.NewFileSet(), map[string]*ast.File{}
	for _, system := range []string{"darwin", "linux"} {
		list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap", "pier/cmd/...")
		list.Env, list.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH=arm64", "CGO_ENABLED=0"), t.Output()
		listed, err := list.Output()
		must(t, err)
		checked := map[string]*types.Package{"unsafe": types.Unsafe}
		for packages := json.NewDecoder(strings.NewReader(string(listed))); packages.More(); { // each follows what it imports
			var p struct {
				ImportPath, Dir string
				GoFiles         []string
				ImportMap       map[string]string
			}
			if must(t, packages.Decode(&p)); p.ImportPath == "unsafe" {
				continue
			}
			own := strings.HasPrefix(p.ImportPath+"/", "pier/")
			var files []*ast.File
			for _, name := range p.GoFiles {
				if name = filepath.Join(p.Dir, name); parsed[name] == nil {
					parsed[name] = parse(t, positions, name, own)
				}
				files = append(files, parsed[name])
			}
			config := types.Config{
				IgnoreFuncBodies: !own,
				Importer:         importer(func(path string) *types.Package { return checked[cmp.Or(p.ImportMap[path], path)] }),
			}
			if checked[p.ImportPath], err = config.Check(p.ImportPath, positions, files, nil); err != nil {
				t.Fatalf("%s/arm64: %v", system, err)
			}
		}
		if checked["pier/cmd/pier"] == nil {
			t.Errorf("pier was not checked for %s", system)
		}
	}
}

// parse drops what will not be checked, as most of the time would go to collecting garbage.
func parse(t *testing.T, positions *token.FileSet, name string, bodies bool) *ast.File {
	file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
	must(t, err)
	for _, declaration := range file.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil && !bodies {
			function.Body.List = nil
		}
	}
	return file
}
