package dockerctx

import (
	"reflect"
	"strings"
	"testing"
)

func TestUnkeyedArgs(t *testing.T) {
	analyze := func(dockerfile, value string) (*Analysis, error) {
		return Analyze(Options{Dockerfile: []byte(dockerfile), Platform: "linux/amd64", Args: map[string]string{"A": value}, Unkeyed: []string{"A"}})
	}
	const stamped = "FROM scratch\nARG A\nENV B=$A"
	one, err := analyze(stamped, "1")
	two, _ := analyze(stamped, "2")
	if err != nil || !reflect.DeepEqual(one.Args, two.Args) || two.BuilderArgs["A"] != "2" || two.Bundle != nil {
		t.Errorf("got %+v and %+v, %v", one, two, err)
	}
	for _, dockerfile := range []string{"ARG A\nFROM base:$A", "ARG A\nARG B=base:$A\nFROM $B"} {
		if _, err := analyze(dockerfile, "1"); err == nil || !strings.Contains(err.Error(), "chooses an image") {
			t.Errorf("%q: %v", dockerfile, err)
		}
	}
}
