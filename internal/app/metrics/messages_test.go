package metrics_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/app/metrics"
	"github.com/rootmeta/rootmeta/internal/method"
)

func TestMessagesAreMeasuredFromTheStartAndTheirAgeFades(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const of = `{server="a:1",table="t"} `
		r := metrics.New()
		m := r.Methods("a:1")
		m.AddTable("t")
		expect(t, scrapeOf(r), `rootmeta_messages_failed`+of+`0`, `rootmeta_oldest_message_age_seconds`+of+`0`, `rootmeta_message_hops`+of+`0`,
			`rootmeta_message_attempts_total{outcome="postponed",server="a:1",table="t"} 0`)

		time.Sleep(9 * time.Second)
		m.Tried("t", false, time.Hour, 7)
		m.Failed("t", 3)
		m.Failed("t", -1)
		if n := testing.AllocsPerRun(99, func() { m.Tried("t", true, 2*time.Second, 1) }); n != 0 {
			t.Errorf("an attempt allocates %v times", n)
		}
		time.Sleep(2*method.LongestPause + 5*time.Second)
		m.Tried("t", true, 5*time.Second, 0)
		expect(t, scrapeOf(r), `rootmeta_messages_failed`+of+`2`, `rootmeta_oldest_message_age_seconds`+of+`3600`, `rootmeta_message_hops`+of+`7`,
			`rootmeta_message_attempts_total{outcome="postponed",server="a:1",table="t"} 1`,
			`rootmeta_message_attempts_total{outcome="done",server="a:1",table="t"} 101`)

		time.Sleep(10 * time.Second)
		m.Tried("t", true, 0, 2) // It takes the slot that had the 7.
		expect(t, scrapeOf(r), `rootmeta_oldest_message_age_seconds`+of+`5`, `rootmeta_message_hops`+of+`2`)
		m.Pending("t", time.Minute)
		expect(t, scrapeOf(r), `rootmeta_oldest_message_age_seconds`+of+`60`)
	})
}
