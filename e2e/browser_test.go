package e2e

import (
	"os/exec"
	"testing"
)

// Chromium feigns an encrypted server name to every host, and reads none of the variables that name roots.
func TestChromiumReachesAllowedHosts(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("chromium"); err != nil {
		t.Skip("chromium is not installed")
	}
	n := newInternet(t)
	n.write(n.Project+"/page.html", `<body><script>
		for (const host of ["whole", "get", "later"])
			fetch("https://" + host + ".example.com/", {mode: "no-cors"}).then(() => "reached", () => "failed").then(how => document.body.append(host + " " + how + ";"))
		</script>`)
	const browse = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update --virtual-time-budget=60000 --dump-dom page.html 2>/dev/null"
	n.inSandbox(t, 0, browse, "--image", "host").has("whole failed;", "get reached;", "later failed;")
	// Passed through, the server shows the test's own certificate, which Chromium does not know.
	n.inSandbox(t, 0, browse+" --ssl-version-max=tls1.2 --ignore-certificate-errors", "--image", "host").has("whole reached;", "get reached;", "later failed;")
}
