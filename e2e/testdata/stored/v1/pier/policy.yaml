sandbox: {image: "@IMAGE@"}
version: 1
commands: {ask: [touch asked]}
limits: {pids: 1234}
network: {host_ports: @PORTS@}
