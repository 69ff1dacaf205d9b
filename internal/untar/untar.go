// Package untar unpacks an archive that came out of a container.
package untar

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// maxDepth bounds the work for one link, which grows with the square of its depth.
const maxDepth = 128

// Limits bound what an archive may hold.
type Limits struct {
	Bytes   int64
	Entries int
}

// Extract makes the archive's files, folders and links in root, but for those that skip names. It returns the
// symbolic links, which may lead anywhere. They are made last, so that nothing is written through one.
func Extract(archive io.Reader, root *os.Root, limits Limits, skip func(name string) bool) (links []string, err error) {
	var targets []string
	reader, left := tar.NewReader(archive), limits.Bytes
	for count := 0; ; count++ {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return links, link(root, links, targets)
		} else if err != nil {
			return nil, err
		}
		header.Name = path.Clean(header.Name)
		if header.Size > left || count >= limits.Entries {
			return nil, fmt.Errorf("it has more than %d GiB or %d files", limits.Bytes>>30, limits.Entries)
		}
		if strings.Count(header.Name, "/") >= maxDepth {
			return nil, fmt.Errorf("it has a file that is more than %d folders deep", maxDepth)
		}
		left -= max(header.Size, 0) + int64(len(header.Name)+len(header.Linkname))*64 // names are kept in memory
		if skip != nil && skip(header.Name) {
			continue
		}
		switch header.Typeflag {
		case tar.TypeDir:
			err = root.MkdirAll(header.Name, 0o755)
		case tar.TypeReg:
			err = writeFile(root, header, reader)
		case tar.TypeLink:
			err = root.Link(header.Linkname, header.Name)
		case tar.TypeSymlink:
			links, targets = append(links, header.Name), append(targets, header.Linkname)
		}
		if err != nil {
			return nil, err
		}
	}
}

func writeFile(root *os.Root, header *tar.Header, content io.Reader) error {
	mode := fs.FileMode(0o644)
	if header.Mode&0o100 != 0 {
		mode = 0o755
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Close())
}

func link(root *os.Root, links, targets []string) error {
	for i, name := range links {
		// Below another link, a link could not be found again by its name once that one had gone.
		for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
			if info, err := root.Lstat(dir); err != nil || !info.IsDir() {
				return fmt.Errorf("the link %s is not in a folder of the archive", name)
			}
		}
		if err := root.Symlink(targets[i], name); err != nil {
			return err
		}
	}
	return nil
}
