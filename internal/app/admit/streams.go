package admit

import "log/slog"

// EventStreams returns how many watches the HTTP API may have open. Each may take a connection.
func (l Limits) EventStreams() int { return min(l.withDefaults().Watchers, Descriptors()/8) }

// APIConnections returns the bound for the port of the HTTP API, which has room for its watches besides other requests.
func APIConnections(limits Limits, log *slog.Logger) *Connections {
	c := HTTPConnections(log)
	c.most += limits.EventStreams()
	return c
}
