// Package config reads imgkey.yaml into typed values that remember their lines. It renders no template and
// reads no other file.
package config

// FileName is the config's name in the project's root.
const FileName = "imgkey.yaml"

// FileNames are the spellings of FileName.
var FileNames = []string{FileName, "imgkey.yml"}

// Config is all of imgkey.yaml.
type Config struct {
	Registry     Text              `yaml:"registry"`
	ReadFrom     []Text            `yaml:"read-from"`
	MainBranches []Text            `yaml:"main-branches"`
	Sources      map[string]Source `yaml:"sources"`
	Matrices     map[string]Matrix `yaml:"matrices"`
	Bake         []Text            `yaml:"bake"`
	Compose      []Text            `yaml:"compose"`
	DevContainer []Text            `yaml:"devcontainer"`
	Skip         []Text            `yaml:"skip"`
	UnkeyedArgs  []Text            `yaml:"unkeyed-args"`
	Defaults     Image             `yaml:"defaults"`
	Images       Images            `yaml:"images"`
	Prune        Prune             `yaml:"prune"`
}

// Source is a git repository.
type Source struct {
	Git         Text    `yaml:"git"`
	Ref         Text    `yaml:"ref"`
	RefFrom     RefFrom `yaml:"ref-from"`
	VersionFile Text    `yaml:"version-file"`
}

// RefFrom names the pin files that may give a source's ref: in another source, or else in the checkout.
type RefFrom struct {
	Source Text   `yaml:"source"`
	Files  []Text `yaml:"files"`
}

// Prune holds the rules that flags of the same names override.
type Prune struct {
	KeepRefs     []Text `yaml:"keep-refs"`
	KeepCommits  Text   `yaml:"keep-commits"`
	KeepTags     []Text `yaml:"keep-tags"`
	KeepLast     Text   `yaml:"keep-last"`
	OlderThan    Text   `yaml:"older-than"`
	MaxSize      Text   `yaml:"max-size"`
	KeepReplaced Text   `yaml:"keep-replaced"`
}

// Parse reads the text of imgkey.yaml.
func Parse(text []byte) (*Config, error) { return ParseAs(FileName, text) }

// ParseAs is Parse for one of FileNames.
func ParseAs(name string, text []byte) (*Config, error) {
	var config Config
	err := decodeFile(name, text, &config)
	return &config, err
}
