//go:build linux

package guest

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"pier/sandbox/wire"
)

const (
	bundleFile = "bundle.pem" // every root, for clients whose variable replaces their own
	extraFile  = "extra.pem"  // only what the image lacks, for Node, which adds to its own
	javaFile   = "java.jks"
)

// trustDir is where the files for one set of host roots are, since the image's own cannot be written to.
func trustDir(id string) string { return filepath.Join(os.TempDir(), ".pier-trust-"+id) }

func trustEnv(dir string) []string {
	env := []string{
		"NODE_EXTRA_CA_CERTS=" + filepath.Join(dir, extraFile),
		"JAVA_TOOL_OPTIONS=" + strings.TrimSpace(os.Getenv("JAVA_TOOL_OPTIONS")+" -Djavax.net.ssl.trustStore="+filepath.Join(dir, javaFile)),
	}
	for _, name := range []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO",
		"AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HEX_CACERTS_PATH", "NIX_SSL_CERT_FILE",
	} {
		env = append(env, name+"="+filepath.Join(dir, bundleFile))
	}
	return env
}

// mendTrust puts back what a command that cleared /tmp has removed. Without those files no program could use TLS.
func (n *network) mendTrust() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for dir, roots := range n.roots {
		if _, err := os.Stat(filepath.Join(dir, bundleFile)); err != nil {
			_ = writeTrust(dir, roots) // a full disk must not stop the command that would make room
		}
	}
}

// writeTrust joins the host's roots to the image's. The folder appears whole or not at all.
func writeTrust(dir string, hostRoots []byte) error {
	image := wire.ReadRoots(wire.RootFiles())
	known := map[string]bool{}
	for _, root := range wire.SplitRoots(image) {
		known[string(root)] = true
	}
	extra := wire.ReadRoots([]string{os.Getenv("NODE_EXTRA_CA_CERTS")})
	for _, root := range wire.SplitRoots(hostRoots) {
		if !known[string(root)] {
			known[string(root)] = true
			extra = append(append(extra, root...), '\n')
		}
	}
	bundle := append(image, extra...)

	draft, err := os.MkdirTemp(filepath.Dir(dir), ".pier-trust")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	for name, content := range map[string][]byte{
		bundleFile: bundle, extraFile: extra, javaFile: javaKeystore(imageKeystore(), bundle), nssFile: nssDatabase(hostRoots),
	} {
		if err := os.WriteFile(filepath.Join(draft, name), content, 0o444); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

func imageKeystore() []byte {
	home := os.Getenv("JAVA_HOME")
	if home == "" {
		java, err := exec.LookPath("java")
		if err != nil {
			return nil
		}
		java, _ = filepath.EvalSymlinks(java)
		home = filepath.Dir(filepath.Dir(java))
	}
	keystore, _ := os.ReadFile(filepath.Join(home, "lib/security/cacerts")) // without one, the bundle serves
	return keystore
}

// javaKeystore returns a JKS file with the certificates of bundle, after the entries of base if that is a JKS file too.
// Its checksum is blank: Java reads that only when it is given a password, and a trust store has none.
func javaKeystore(base, bundle []byte) []byte {
	const magic, headerSize, checksumSize, trustedCertificate = "\xfe\xed\xfe\xed\x00\x00\x00\x02", 12, 20, 2
	store := []byte(magic + "\x00\x00\x00\x00")
	if bytes.HasPrefix(base, []byte(magic)) && len(base) >= headerSize+checksumSize {
		store = base[:len(base)-checksumSize]
	}
	count := binary.BigEndian.Uint32(store[len(magic):])
	appendText := func(s string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...) }
	for _, root := range wire.SplitRoots(bundle) {
		der, err := base64.StdEncoding.AppendDecode(nil, root[len(wire.RootBegin):len(root)-len(wire.RootEnd)])
		if err != nil {
			continue
		}
		count++
		store = binary.BigEndian.AppendUint32(store, trustedCertificate)
		appendText("pier-" + strconv.Itoa(int(count)))
		store = binary.BigEndian.AppendUint64(store, 0) // the entry's date
		appendText("X.509")
		store = append(binary.BigEndian.AppendUint32(store, uint32(len(der))), der...)
	}
	binary.BigEndian.PutUint32(store[len(magic):], count)
	return append(store, make([]byte, checksumSize)...)
}
