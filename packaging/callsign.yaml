# Callsign's configuration. docs/configuration.md lists every key.
# Check it with: callsign serve --config callsign.yaml --check
# SIGHUP (systemctl reload callsign) applies a change, except to listen, data and cluster.

# Clients, the HTTP API and the console share this address. Any other than loopback
# needs users, or else "anonymous: true".
listen: 127.0.0.1:8585

data: /var/lib/callsign

# PEM files that the server's user can read. Relative paths start from this folder.
#tls: {cert: server.pem, key: server.key}

# Once there is a user, every client must log on as one. "callsign passwd" makes a hash.
# The console and the administrative commands need the group admin.
#users:
#  ops: {password_hash: "<output of callsign passwd>", groups: [admin]}
#  blotter: {password_hash: "<output of callsign passwd>", groups: [desk]}

#log: {level: info, format: json}

# Each channel is at ws://<listen>/<name>.
channels:
  channel: {}
  map: {}
  live: {persistence: none}

  #orders:
  #  publish: [desk]                  # the groups that may publish; absent: every user
  #  retain: {age: 24h, size: 1GiB}   # history for replay; what durables are owed is kept too
  #  max_size: 50GiB                  # beyond this, publishes are refused
  #  templates:                       # for the durables that subscribers create
  #    default: {}
  #    shared: {ack_wait: 30s, max_deliveries: 10}
  #    last-value: {}
  #  durables:                        # these collect from the start
  #    audit: {match: {_dest: fills}}
  #  map:                             # name in the subscribe call: durable above
  #    auditor: audit
