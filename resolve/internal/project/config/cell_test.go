package config

import (
	"slices"
	"testing"
)

func TestAProductKeepsTheCellsThatAgree(t *testing.T) {
	cell := func(channel, name, value string) Cell {
		return Cell{"channel": {Text: channel}, name: {Text: value}}
	}
	editions := []Cell{cell("old", "cuda", "11"), cell("new", "cuda", "13")}
	flash := []Cell{cell("old", "flash", "1"), cell("old", "flash", "2"), cell("new", "flash", "3")}

	cells, err := Product(Text{}, editions, flash)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, c := range cells {
		got = append(got, c["cuda"].Text+"+"+c["flash"].Text)
	}
	if want := []string{"11+1", "11+2", "13+3"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	if _, err := Product(Text{}, editions, []Cell{cell("other", "flash", "1")}); err == nil {
		t.Error("a product of which no cells agree is taken for an empty one")
	}
}
