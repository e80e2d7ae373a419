package proc

import (
	"os/exec"
	"strings"
	"testing"
)

func TestATetherChangesNeitherArgumentsNorEnvironment(t *testing.T) {
	for want, cmd := range map[string]*exec.Cmd{
		"$A; *||a b|": exec.Command("printf", "%s|", "$A; *", "", "a b"),
		"A=1\n":       exec.Command("env"),
	} {
		var out strings.Builder
		cmd.Env, cmd.Stdout = []string{"A=1"}, &out
		g, kill, err := StartTethered(cmd)
		if err != nil {
			t.Fatal(err)
		}
		<-g.Exited
		kill()
		if out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	}
}
