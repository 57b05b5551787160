package tree

import "strings"

// textBlock is the size of the blocks that texts share.
const textBlock = 2 << 10

// texts packs the strings that outlive a load. Left where the parser made them, they
// would lie among its garbage, and keep several times their size from being freed.
type texts struct{ block strings.Builder }

func (t *texts) keep(s string) string {
	if s == "" || len(s) > textBlock/4 {
		return s
	}
	if t.block.Cap()-t.block.Len() < len(s) {
		t.block.Reset()
		t.block.Grow(textBlock)
	}
	t.block.WriteString(s)
	return t.block.String()[t.block.Len()-len(s):]
}
