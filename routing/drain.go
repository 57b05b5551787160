package routing

import (
	"net/http"
)

// holdStream counts an answer that may never end among its revision's.
func (c *call) holdStream(resp *http.Response) {
	if c.failure == nil && c.try.replica != nil && resp.Body != http.NoBody {
		c.decision.instance.load.streams.Add(&c.stream, resp.Body)
	}
}

// endStreams has those of each revision that is withdrawn in t closed soon.
func (t *Table) endStreams(before *Table) {
	for name, f := range t.functions {
		if f == before.functions[name] {
			continue
		}
		for _, in := range f.instances {
			in.load.streams.SetClosing(in.Withdrawn)
			if in.Withdrawn { // whatever is deployed under its tag starts afresh
				in.load.met.Store(false)
			}
		}
	}
}
