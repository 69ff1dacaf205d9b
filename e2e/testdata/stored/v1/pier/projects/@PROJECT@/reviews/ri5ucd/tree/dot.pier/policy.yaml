version: 1
paths: {hide: [secrets/]}
network: {allow: [approved.test]}
