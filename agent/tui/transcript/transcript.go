// Package transcript shows the conversation: a list of blocks that scrolls, and in which text can be selected.
//
// A block is laid out only when it is in view, and again only when it changes, so a frame costs the same however long
// the conversation is. Blocks take any text and clean it themselves. The first column is never theirs.
package transcript

import (
	"slices"

	"pier/agent/tui/theme"
)

// A Look is all that decides how a block is laid out.
type Look struct {
	Theme         *theme.Theme
	Width         int
	Expanded      bool // tool output
	FoldThinking  bool
	ThinkingLabel string // in place of folded thinking
	ExpandKey     string
	AllowKey      string
	Images        *Images // nil to name images only
}

// A Block is one part of the conversation. It embeds a [Cache].
type Block interface {
	layOut(Look) []string
	cache() *Cache
}

// A Cache holds a block's rows.
type Cache struct {
	rows []string
	era  int // of the look that they were made for; 0 if they are stale
}

// Changed has the block laid out again.
func (c *Cache) Changed() { c.era = 0 }

func (c *Cache) cache() *Cache { return c }

// A place is a row of a block.
type place struct{ block, row int }

func (p place) before(q place) bool { return p.block < q.block || p.block == q.block && p.row < q.row }

// A Transcript is the blocks and the part of them that is in view.
type Transcript struct {
	look   Look
	era    int
	blocks []Block

	height   int
	scrolled bool  // away from the end
	top      place // while scrolled
	visible  []place

	selection *selection
}

// New returns an empty transcript.
func New(look Look) *Transcript { return &Transcript{look: look, era: 1} }

// Look returns the look in force.
func (t *Transcript) Look() Look { return t.look }

// SetLook has every block laid out again, when it is next in view.
func (t *Transcript) SetLook(look Look) { t.look, t.era, t.selection = look, t.era+1, nil }

// MaxBlocks is how many blocks a transcript keeps. At that number, the oldest tenth makes way.
const MaxBlocks = 5000

// Add appends a block.
func (t *Transcript) Add(b Block) {
	if len(t.blocks) == MaxBlocks {
		const dropped = MaxBlocks / 10
		t.blocks = slices.Delete(t.blocks, 0, dropped)
		t.blocks[0] = Earlier()
		t.top.block, t.visible, t.selection = max(t.top.block-dropped, 0), nil, nil
	}
	t.blocks = append(t.blocks, b)
}

// Earlier returns what stands for the part of a conversation that is not shown.
func Earlier() Block {
	return &Note{Role: theme.Muted, Text: "The session is too long to show from its start; /tree and /export have all of it."}
}

// Clear removes all blocks.
func (t *Transcript) Clear() { *t = Transcript{look: t.look, era: t.era + 1, height: t.height} }

// Scrolled reports whether the end is out of view.
func (t *Transcript) Scrolled() bool { return t.scrolled }

// rows returns a block's rows, with an empty one after them.
func (t *Transcript) rows(i int) []string {
	c := t.blocks[i].cache()
	if c.era != t.era {
		if c.rows, c.era = t.blocks[i].layOut(t.look), t.era; len(c.rows) > 0 {
			c.rows = append(slices.Clip(c.rows), "")
		}
	}
	return c.rows
}

// move returns the place that is some rows away, within the transcript.
func (t *Transcript) move(p place, by int) place {
	p.row += by
	for p.row < 0 && p.block > 0 {
		p.block--
		p.row += len(t.rows(p.block))
	}
	for p.block < len(t.blocks) && p.row >= len(t.rows(p.block)) {
		p = place{p.block + 1, p.row - len(t.rows(p.block))}
	}
	return place{p.block, max(p.row, 0)}
}

func (t *Transcript) lastPage() place { return t.move(place{block: len(t.blocks)}, -t.height) }

func (t *Transcript) first() place {
	if !t.scrolled {
		return t.lastPage()
	}
	// The block may have shrunk.
	return place{t.top.block, min(t.top.row, max(0, len(t.rows(t.top.block))-1))}
}

func (t *Transcript) scrollTo(p place) { t.top, t.scrolled = p, p.before(t.lastPage()) }

// Scroll moves the view down by some rows, or up. At the end, it follows what is added.
func (t *Transcript) Scroll(by int) { t.scrollTo(t.move(t.first(), by)) }

// Page returns how many rows make a page.
func (t *Transcript) Page() int { return max(t.height-2, 1) }

// Top scrolls to the start.
func (t *Transcript) Top() { t.scrollTo(place{}) }

// Bottom scrolls to the end.
func (t *Transcript) Bottom() { t.scrolled = false }

// Reveal adds a block, and scrolls to its start if it is longer than the view.
func (t *Transcript) Reveal(b Block) {
	t.Add(b)
	t.scrollTo(place{block: len(t.blocks) - 1})
}

// JumpToPrompt scrolls to the user's next message (1) or previous one (-1).
func (t *Transcript) JumpToPrompt(direction int) {
	from := t.first()
	i := from.block + direction
	if direction < 0 && from.row > 0 {
		i++
	}
	for ; 0 <= i && i < len(t.blocks); i += direction {
		if _, isPrompt := t.blocks[i].(*Prompt); isPrompt {
			break
		}
	}
	t.scrollTo(place{block: max(i, 0)})
}

// View returns exactly height rows.
func (t *Transcript) View(height int) []string {
	t.height, t.visible = height, t.visible[:0]
	if t.scrolled {
		t.scrollTo(t.first())
	}
	out := make([]string, 0, height)
	for p := t.move(t.first(), 0); len(out) < height && p.block < len(t.blocks); p = t.move(p, 1) {
		out, t.visible = append(out, t.selection.mark(p, t.rows(p.block)[p.row])), append(t.visible, p)
	}
	return out[:height]
}

// Tail returns the last rows, up to limit.
func (t *Transcript) Tail(limit int) (out []string) {
	for p := t.move(place{block: len(t.blocks)}, -limit); p.block < len(t.blocks); p = t.move(p, 1) {
		out = append(out, t.rows(p.block)[p.row])
	}
	return out
}
