package transcript

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"

	"pier/agent/llm"
	"pier/agent/tui/theme"
)

type counted struct {
	Cache
	number  int
	layouts *int
}

func (c *counted) layOut(Look) []string {
	*c.layouts++
	return []string{fmt.Sprint(" ", c.number)}
}

func TestOnlyWhatIsInViewIsLaidOut(t *testing.T) {
	view, layouts := New(Look{}), 0
	for i := range 2000 {
		view.Add(&counted{number: i, layouts: &layouts})
	}
	shows := func(want string, wantLayouts int) {
		t.Helper()
		if got := strings.Join(strings.Fields(strings.Join(view.View(6), "")), " "); got != want || layouts != wantLayouts {
			t.Errorf("shows %q after %d layouts, want %q after %d", got, layouts, want, wantLayouts)
		}
		layouts = 0
	}
	shows("1997 1998 1999", 3)
	shows("1997 1998 1999", 0)
	view.Scroll(-2)
	view.Add(&counted{number: 2000, layouts: &layouts})
	shows("1996 1997 1998", 2)
	view.Scroll(100)
	view.Add(&counted{number: 2001, layouts: &layouts})
	shows("1999 2000 2001", 1)
	view.Top()
	shows("0 1 2", 4)
}

func TestASelectionCopiesNoGutter(t *testing.T) {
	view := New(Look{Theme: &theme.Theme{}, Width: 40})
	view.Add(&Tool{Name: "bash", Output: "if x:\n    漢字()\nlast line"})
	view.View(10)
	view.Press(6, 3)
	view.Drag(0, 1)
	if got, want := view.Selected(), "if x:\n    漢字()\nlast"; got != want {
		t.Errorf("selected %q, want %q", got, want)
	}
}

func TestKittyGetsAnImageOnceAndOnlyAsPixels(t *testing.T) {
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 40, 40))); err != nil {
		t.Fatal(err)
	}
	images := &Images{Kitty: true, Width: 60}
	look := Look{Theme: &theme.Theme{}, Width: 40, Images: images}
	content := []llm.Block{llm.Image("image/png", base64.StdEncoding.EncodeToString(file.Bytes())+"\x1b]0;x\a")}
	drawn, sent := look.images(content), images.Pending()
	if len(drawn) != 2 || strings.Count(drawn[1], "\U0010EEEE") != 4 || !strings.HasPrefix(sent, "\x1b_G") || !strings.Contains(sent, "U=1") || strings.Contains(sent, "\x1b]") {
		t.Errorf("drew %q and sent %q", drawn, sent)
	}
	if look.images(content); images.Pending() != "" {
		t.Error("the image was sent twice")
	}
}

func TestADarkPixelStaysDarkIn256Colours(t *testing.T) {
	picture := image.NewRGBA(image.Rect(0, 0, 1, 2))
	copy(picture.Pix, []byte{40, 42, 54, 255, 255, 0, 0, 255})
	if got := (&Images{Indexed: true}).halfBlocks(picture)[0]; !strings.Contains(got, "38;5;236;48;5;196m") {
		t.Errorf("drew %q, want grey over red", got)
	}
}

func TestTheOldestBlocksMakeWay(t *testing.T) {
	view, layouts := New(Look{Theme: &theme.Theme{}, Width: 100}), 0
	for i := range MaxBlocks + 1 {
		if i == MaxBlocks {
			view.View(2)
			view.Scroll(-2)
		}
		view.Add(&counted{number: i, layouts: &layouts})
	}
	if got, want := view.View(2)[0], fmt.Sprint(" ", MaxBlocks-2); got != want || len(view.blocks) > MaxBlocks {
		t.Errorf("the view has moved to %q from %q, among %d blocks", got, want, len(view.blocks))
	}
	if view.Top(); !strings.Contains(view.View(2)[0], "too long to show") {
		t.Errorf("it starts with %q", view.View(2))
	}
}
