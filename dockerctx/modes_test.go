package dockerctx

import "testing"

func TestOnlyAModeThatWasSetOnPurposeIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		kind                  Kind
		onDisk, sample, umask Mode
		shared                bool
		kept                  Mode
		cause                 Cause
	}{
		"a plain file":                     {kind: Regular, onDisk: 0o644, sample: 0o644, umask: 0o022},
		"a file of a commit":               {kind: Regular},
		"a group that may write":           {kind: Regular, onDisk: 0o664, sample: 0o644, umask: 0o022},
		"chmod u+x":                        {kind: Executable, onDisk: 0o744, sample: 0o644, umask: 0o022},
		"a drive on which all is 777":      {kind: Executable, onDisk: 0o777, sample: 0o777, umask: 0o022},
		"a checkout under umask 077":       {kind: Regular, onDisk: 0o600, sample: 0o600, umask: 0o077, cause: AsCheckedOut},
		"the same, from another shell":     {kind: Folder, onDisk: 0o700, sample: 0o600, umask: 0o022, cause: AsCheckedOut},
		"a file written under umask 077":   {kind: Regular, onDisk: 0o600, sample: 0o644, umask: 0o077, cause: Unclear},
		"a private file":                   {kind: Regular, onDisk: 0o600, sample: 0o644, umask: 0o022, kept: 0o600, cause: OnPurpose},
		"a private file under umask 027":   {kind: Regular, onDisk: 0o600, sample: 0o640, umask: 0o027, kept: 0o600, cause: OnPurpose},
		"a sudoers file":                   {kind: Regular, onDisk: 0o440, sample: 0o644, umask: 0o022, kept: 0o440, cause: OnPurpose},
		"a sticky folder":                  {kind: Folder, onDisk: 0o1777, sample: 0o644, umask: 0o022, kept: 0o1777, cause: OnPurpose},
		"a sticky folder under umask 000":  {kind: Folder, onDisk: 0o1777, sample: 0o666, kept: 0o1777},
		"setuid under umask 002":           {kind: Executable, onDisk: 0o4775, sample: 0o664, umask: 0o002, kept: 0o4755},
		"a setgid folder":                  {kind: Folder, onDisk: 0o2755, sample: 0o644, umask: 0o022, kept: 0o2755},
		"a folder of a checkout in common": {kind: Folder, onDisk: 0o2775, sample: 0o664, umask: 0o002, shared: true},
	} {
		modes := Modes{sample: c.sample, shared: c.shared, umask: func() Mode { return c.umask }}
		files := []File{{Entry: Entry{Kind: c.kind, OnDisk: c.onDisk}}}
		modes.Apply(files)
		if cause := modes.CauseOf(files[0].Entry); files[0].Mode != c.kept || cause != c.cause {
			t.Errorf("%s: kept %s for the cause %d, want %s and %d", name, files[0].Mode, cause, c.kept, c.cause)
		}
	}
}
