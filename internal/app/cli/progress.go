package cli

import (
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/rootmeta/rootmeta/client"
)

// A progress is one line on standard error that says how far a job has come. It shows nothing
// unless that is a terminal, nor before the first call of show.
type progress struct {
	terminal io.Writer // nil if there is none
	title    string
	bar      *progressbar.ProgressBar
	total    uint64
}

func (p *program) newProgress(title string) *progress {
	bar := &progress{title: title}
	if f, ok := p.Stderr.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		bar.terminal = f
		p.out.beforeWrite = bar.clear
	}
	return bar
}

// show draws the line. A failure to draw is no reason to stop a job, so errors are dropped.
func (p *progress) show(now client.Progress) {
	const maxWaitingRunes = 40 // A line that wraps cannot be redrawn.
	if p.terminal == nil {
		return
	}
	if p.bar == nil || now.Total != p.total {
		p.clear()
		total := int64(now.Total)
		if total == 0 {
			total = -1 // A spinner.
		}
		p.total, p.bar = now.Total, progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.terminal), progressbar.OptionSetWidth(16), progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	title := p.title
	if waiting := []rune(printable(now.Waiting)); len(waiting) > 0 {
		title = "waiting: " + string(waiting[:min(len(waiting), maxWaitingRunes)])
	}
	p.bar.Describe(title)
	_ = p.bar.Set64(int64(now.Done))
}

func (p *progress) clear() {
	if p.bar != nil {
		_, _ = io.WriteString(p.terminal, "\r\x1b[K")
		p.bar = nil
	}
}
