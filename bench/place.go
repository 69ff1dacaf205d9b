package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A place is a new user of one agent, in one project. pier's policy there is the default, but for the engine and image.
type place struct {
	*trial
	root, home, project string
	env                 []string
	model               *model
	prompts             int
}

// newPlace makes a place around a project, or around an empty one if that is "".
func (t *trial) newPlace(project string) *place {
	root, err := os.MkdirTemp(t.dir, "")
	t.check(err)
	p := &place{trial: t, root: root, home: root + "/home", project: cmp.Or(project, root+"/project"), model: newModel()}
	t.atEnd(p.remove)
	t.check(os.MkdirAll(p.project, 0o755))
	p.env = []string{"HOME=" + p.home, "TERM=xterm-256color", "LANG=C.UTF-8"}
	switch t.agent {
	case "pier":
		p.setUpPier()
	case "pi":
		p.setUpPi()
	case "codex":
		p.setUpCodex()
	}
	return p
}

func (p *place) remove() (err error) {
	p.model.Close()
	if p.agent == "pier" {
		cmd := p.commandIn(context.WithoutCancel(p.ctx), p.pier(), "sandbox", "rm")
		if out, failure := cmd.CombinedOutput(); failure != nil {
			return fmt.Errorf("%s: %w: %s", cmd, failure, out)
		}
	}
	return os.RemoveAll(p.root)
}

func (t *trial) pier() string { return filepath.Join(t.bin, "pier") }

func (p *place) setUpPier() {
	p.env = append(p.env, "PIER_HOME="+p.home)
	for _, name := range []string{"PATH", "DOCKER_HOST", "CONTAINERD_ADDRESS", "XDG_RUNTIME_DIR", "KUBECONFIG"} {
		p.env = append(p.env, name+"="+os.Getenv(name))
	}
	p.setModel(p.model.URL)
	p.setPolicy(p.usualImage(), "")
}

func (p *place) usualImage() string {
	switch {
	case p.image != "":
		return p.image
	case p.engine == "docker":
		return p.setting("PIER_TEST_IMAGE", "test-image")
	case p.engine != "kubernetes":
		return "host" // a new home would have to pull any other
	case os.Getenv("PIER_CLUSTER_IMAGE") == "":
		p.failf("name the cluster's image with --image")
	}
	return os.Getenv("PIER_CLUSTER_IMAGE")
}

// setting returns a variable of scripts/test, or else what the script that it comes from prints.
func (t *trial) setting(variable, script string) string {
	if value := os.Getenv(variable); value != "" {
		return value
	}
	return t.script(script)
}

func (p *place) setPolicy(image, rules string) {
	p.write(p.home+"/policy.yaml", fmt.Sprintf("sandbox: {engine: %s, image: %q}\n%s", p.engine, image, rules))
}

// setModel gives pier or Pi a model whose context never fills.
func (p *place) setModel(url string) {
	p.write(p.home+"/models.json", fmt.Sprintf(`{"providers": {"scripted": {"baseUrl": "%s/v1", "api": "openai-responses", "apiKey": "none",
		"models": [{"id": "m", "contextWindow": 100000000, "maxTokens": 8192, "input": ["text", "image"]}]}}}`, url))
	p.write(p.home+"/settings.json", `{"defaultProvider": "scripted", "defaultModel": "m"}`)
}

// piBin is the folder that has pi and its node.
func (t *trial) piBin() string {
	if pi := os.Getenv("PIER_TEST_PI"); pi != "" {
		return filepath.Dir(pi)
	}
	return t.script("test-peers", "pi")
}

// piModules is the node_modules that has Pi.
func (t *trial) piModules() string {
	program, err := filepath.EvalSymlinks(t.piBin() + "/pi")
	t.check(err)
	dir, _, _ := strings.Cut(program, "/node_modules/")
	return dir + "/node_modules"
}

const (
	piPackage  = "@earendil-works/pi-coding-agent"
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

func (p *place) setUpPi() {
	p.env = append(p.env, "PATH="+p.piBin()+":"+systemPath, "PI_CODING_AGENT_DIR="+p.home, "PI_OFFLINE=1")
	p.setModel(p.model.URL)
}

func (p *place) setUpCodex() {
	// It has no offline mode. As a proxy, the model's server refuses whatever Codex asks of the internet.
	p.env = append(p.env, "PATH="+systemPath, "CODEX_HOME="+p.home, "NO_PROXY=127.0.0.1", "https_proxy="+p.model.URL, "http_proxy="+p.model.URL)
	p.write(p.home+"/config.toml", fmt.Sprintf(`model = "m"
model_provider = "scripted"
model_context_window = 100000000
sandbox_mode = "workspace-write"
approval_policy = "never"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.scripted = {name = "scripted", base_url = "%s/v1", wire_api = "responses"}
projects.%q.trust_level = "trusted"
`, p.model.URL, p.project))
}

// command returns a command that runs in the project, as the place's user.
func (p *place) command(name string, args ...string) *exec.Cmd {
	return p.commandIn(p.ctx, name, args...)
}

func (p *place) commandIn(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.project, p.env, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}
