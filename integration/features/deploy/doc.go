// Package deploy tests what deploy/ ships: the alerts, the dashboard and, with -chart, the Helm chart.
package deploy
