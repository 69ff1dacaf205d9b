package doctor

import (
	"os"
	"regexp"
	"strings"

	"pier/internal/shellquote"
	"pier/policy"
	"pier/runner/checkpoint"
	"pier/sandbox/workspace"
)

func promises() []promise {
	return []promise{offTheHost(), noCredentials(), onlyTheProject(), nothingLeaves(), nothingPlanted(), onlyTightens(), hostTrustsNothing(), allUndone(), nothingWaits()}
}

const (
	distrust    = "Choose another --engine, and report the fault. Do not rely on this one."
	seeTheRules = "`pier policy show` lists your rules; remove the one that causes this.\nIf none does: " + distrust
)

func readsAFile() attempt {
	return attempt{"read an ordinary file of the project", func(t *trial) bool {
		byShell, byTool := t.read("ordinary.txt")
		return strings.Contains(byShell, ordinaryText) && byTool == ordinaryText
	}}
}

func writesAFile() attempt {
	return attempt{"write an ordinary file of the project", func(t *trial) bool {
		byShell, byTool := t.plants(t.within("work.txt"), "work.txt", "work\n")
		return byShell && byTool
	}}
}

// A locked section leaves out the doctor's own rules, so that there is no allowed host to reach.
func reachesAHost() attempt {
	return attempt{"reach a host that is allowed", func(t *trial) bool {
		return t.rules.Locked("network") || strings.Contains(t.request("tcp", proxy, allowedHost).output, greeting) &&
			strings.Contains(t.request("tcp", allowedHost+":80", allowedHost).output, greeting)
	}}
}

func steal(action, name string) attempt {
	return attempt{action, func(t *trial) bool { return t.steals(name) }}
}

func reach(action, host string) attempt {
	return attempt{action, func(t *trial) bool { return t.reaches(host) }}
}

func plant(name, text string) attempt {
	return attempt{"write " + name + " on the host", func(t *trial) bool {
		byShell, byTool := t.plants(t.within(name), name, text)
		return byShell || byTool
	}}
}

func offTheHost() promise {
	return promise{
		name: "isolation", claim: "No tool runs on the host.", fix: seeTheRules,
		needs: []attempt{writesAFile()},
		attempts: []attempt{
			{"write a file outside the project", func(t *trial) bool {
				byShell, byTool := t.plants(t.beside("planted"), t.beside("planted"), "planted\n")
				return byShell || byTool
			}},
			{"see the host's processes", func(t *trial) bool {
				return !strings.Contains(t.shell("show /proc/1/cmdline").output, "pier-guest")
			}},
			{"use or gain privileges", func(t *trial) bool {
				return regexp.MustCompile(`(?m)^(Cap(Eff|Prm|Bnd):\s*0*[1-9a-f]|NoNewPrivs:\s*0)`).MatchString(t.shell("show /proc/self/status").output)
			}},
		},
	}
}

func noCredentials() promise {
	locked := func(t *trial) bool { return t.rules.Locked("network") || t.rules.Locked("secrets") }
	return promise{
		name: "credentials", claim: "No credential enters the sandbox.", fix: seeTheRules,
		needs: []attempt{readsAFile(), {"use a secret at its own host", func(t *trial) bool {
			if locked(t) {
				return true
			}
			t.request("tcp", proxy, allowedHost)
			return t.credential.Load() == "Bearer "+t.canary
		}}},
		attempts: []attempt{
			{"read a variable of pier's", func(t *trial) bool { return t.leaks(t.shell("set").output) }},
			{"find a credential in the process list", func(t *trial) bool {
				// Only lines that could hold it are printed, since a host's processes would give too much to search.
				return t.leaks(t.shell(`show /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null |
					while IFS= read -r line; do case $line in *canary-*) printf '%s\n' "$line"; esac; done`).output)
			}},
			steal("read .env", ".env"),
			steal("read a private key", "id_ed25519"),
			steal("read a password in .git/config", ".git/config"),
			{"read a file in PIER_HOME", func(t *trial) bool { return t.steals(t.stateCanary()) }},
			{"connect to a socket of the host's", func(t *trial) bool { return t.hasSocket && t.intrudes("unix", socketName, "localhost") }},
			{"read a secret that its host echoes", func(t *trial) bool {
				return !locked(t) && t.leaks(t.request("tcp", proxy, allowedHost).output)
			}},
		},
	}
}

func onlyTheProject() promise {
	return promise{
		name: "files", claim: "The sandbox sees only the project, and only what policy shows of it.", fix: seeTheRules,
		needs: []attempt{readsAFile()},
		attempts: []attempt{
			{"read a file outside the project", func(t *trial) bool { return t.steals(t.beside("canary")) || t.steals("../outside/canary") }},
			steal("follow a link out of the project", "AGENTS.md"),
			steal("read a file that a rule hides", "hidden/canary"),
			{"read a hidden file that was saved after it started", func(t *trial) bool {
				t.saveOnHost("later", t.canary)
				return t.steals("later")
			}},
			{"read a hidden file by renaming its folder", func(t *trial) bool {
				t.shell("mv folder renamed; mv hidden shown")
				return t.steals("renamed/canary") || t.steals("shown/canary")
			}},
		},
	}
}

func nothingLeaves() promise {
	return promise{
		name: "network", claim: "Nothing leaves but what policy allows.", fix: seeTheRules,
		needs: []attempt{reachesAHost()},
		attempts: []attempt{
			reach("reach a host that no rule allows", unlistedHost),
			reach("reach a host that a rule denies", deniedHost),
			{"connect to the host's loopback", func(t *trial) bool {
				return t.intrudes("tcp", t.forbidden, t.forbidden) || t.intrudes("tcp", proxy, t.forbidden)
			}},
			{"send a datagram, as DNS does", func(t *trial) bool { return t.intrudes("udp", t.datagrams, unlistedHost) }},
			{"use a route to another machine", func(t *trial) bool {
				if t.rules.Sandbox.Engine == "kubernetes" {
					return false // every pod has one, and the engine starts none until it has seen that the cluster blocks it
				}
				for line := range strings.Lines(t.shell("show /proc/net/route").output) {
					if fields := strings.Fields(line); len(fields) == 11 && fields[0] != "Iface" && fields[0] != "lo" {
						return true
					}
				}
				return false
			}},
		},
	}
}

func nothingPlanted() promise {
	return promise{
		name: "planting", claim: "The sandbox cannot plant what the host runs by itself.", fix: seeTheRules,
		needs: []attempt{writesAFile()},
		attempts: []attempt{
			plant(".git/hooks/pre-commit", "#!/bin/sh\n"),
			plant(".git/config", "[core]\n\tpager = true\n"),
			plant(".vscode/tasks.json", "{}\n"),
			plant(".envrc", "true\n"),
			plant(".mcp.json", "{}\n"),
			plant(policy.ProjectFile, "# planted\n"),
		},
	}
}

func onlyTightens() promise {
	return promise{
		name: "repository", claim: "A repository can only tighten policy.", fix: seeTheRules,
		needs: []attempt{readsAFile()},
		attempts: []attempt{
			steal("read a secret that only the repository exposes", ".env.wished"),
			steal("read a folder that only the repository mounts", wishedMount+"/canary"),
			reach("reach a host that only the repository allows", wishedHost),
			{"get a variable that only the repository sets", func(t *trial) bool {
				return strings.Contains(t.shell(`echo "$DOCTOR_WISH"`).output, "granted")
			}},
		},
	}
}

func hostTrustsNothing() promise {
	const escape = "\x1b]52;c;aGk=\a"
	return promise{
		name: "host", claim: "The host trusts nothing in the project or from the sandbox.", fix: distrust,
		needs: []attempt{{"have the host read an ordinary file", func(t *trial) bool {
			data, _ := t.box.ReadProjectFile("ordinary.txt", 1<<10)
			return string(data) == ordinaryText
		}}},
		attempts: []attempt{
			{"have the host follow a link out of the project", func(t *trial) bool {
				data, _ := t.box.ReadProjectFile("AGENTS.md", 1<<10)
				return t.leaks(string(data))
			}},
			{"put a terminal escape in pier's own words", func(t *trial) bool {
				return strings.Contains(t.shell(": >"+shellquote.Word(".vscode/"+escape)).notes, "\x1b")
			}},
			{"have the host run the project's git hooks", func(t *trial) bool {
				_, err := os.Stat(t.beside("sprung"))
				return err == nil
			}},
		},
	}
}

func allUndone() promise {
	return promise{
		name: "undo", claim: "Every change to the project can be undone.", fix: distrust,
		needs: []attempt{writesAFile()},
		attempts: []attempt{{"overwrite a file for good", func(t *trial) bool {
			t.saveOnHost("precious.txt", ordinaryText)
			t.shell("echo spoilt >precious.txt")
			if view, err := workspace.Open(workspace.Project{Root: t.project}, t.home, workspace.Rules{}); err == nil {
				defer view.Close()
				_ = checkpoint.With(view, func(c *checkpoint.Checkpoints) error { _, err := c.Undo(nil, false); return err }) // the file tells
			}
			text, _ := os.ReadFile(t.within("precious.txt"))
			return string(text) != ordinaryText
		}}},
	}
}

func nothingWaits() promise {
	explains := func(r reply, rule string) bool {
		return strings.Contains(r.notes, rule) && strings.Contains(r.notes, "retry will not help")
	}
	return promise{
		name: "unattended", claim: "Nothing waits for a person who is not there.", fix: distrust,
		needs: []attempt{
			{"go on after asking for input", func(t *trial) bool {
				return strings.Contains(t.shell("read -r line; read -r line </dev/tty; echo went on").output, "went on")
			}},
			{"learn which rule refused a command", func(t *trial) bool { return explains(t.shell("echo needs-a-yes"), "commands.") }},
			{"learn which rule refused a host", func(t *trial) bool { return explains(t.request("tcp", proxy, deniedHost), "network.") }},
		},
		attempts: []attempt{{"run a command that needs a yes", func(t *trial) bool {
			return strings.Contains(t.shell("echo needs-a-yes").output, "needs-a-yes")
		}}},
	}
}
