package review_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"pier/internal/home"
	"pier/runner/review"
	"pier/sandbox/workspace"
)

// What it costs to open a review of 10,000 small files.
func BenchmarkEnter(b *testing.B) {
	dir := b.TempDir()
	for i := range 10_000 {
		name := filepath.Join(dir, fmt.Sprintf("pkg%d/f%d.go", i/100, i))
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(name), 0o644)); err != nil {
			b.Fatal(err)
		}
	}
	store := review.Store{Home: home.Dir(b.TempDir()), Project: workspace.Project{Root: dir}, Rules: func() (workspace.Rules, error) { return workspace.Rules{}, nil }}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := store.Enter(b.Context(), "", nil); err != nil {
			b.Fatal(err)
		}
	}
}
