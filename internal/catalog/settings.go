package catalog

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const settingsPrefix, settingsColumn = "settings/", "json"

// SettingsKey returns the key of the row that has a table's own settings, if it has any.
func SettingsKey(uid string) string { return settingsPrefix + uid }

// AllSettings returns the keys of all such rows. A table's uid is what follows the range's start.
func AllSettings() region.Range { return region.Prefix(settingsPrefix) }

// SettingsColumns returns such a row.
func SettingsColumns(settings *wire.TableSettings) map[string]string {
	return map[string]string{settingsColumn: protojson.MarshalOptions{UseProtoNames: true}.Format(settings)}
}

// DecodeSettings undoes [SettingsColumns]. No columns are no settings.
func DecodeSettings(columns map[string]string) (*wire.TableSettings, error) {
	settings := &wire.TableSettings{}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(cmp.Or(columns[settingsColumn], "{}")), settings); err != nil {
		return nil, region.Errorf(region.ErrDamaged, "a row of settings in %s cannot be read: %v", region.CatalogTable, err)
	}
	return settings, nil
}

// CheckCommitInterval refuses one that would outlast a client's first attempt at a write.
func CheckCommitInterval(interval time.Duration) error {
	if interval != 0 && (interval < time.Millisecond || interval > time.Second) {
		return region.Errorf(region.ErrInvalid, "--commit-interval is %v; it must be 0, or from 1ms to 1s", interval)
	}
	return nil
}

// CheckSettings refuses what is out of range.
func CheckSettings(s *wire.TableSettings) error {
	const minSplitBytes, maxRate = 1 << 10, 1e9
	if bytes := s.GetSplitBytes(); bytes != 0 && bytes < minSplitBytes {
		return region.Errorf(region.ErrInvalid, "the split size is %d bytes; the least is 1 KiB", bytes)
	}
	for _, rate := range []float64{s.GetSplitRate(), s.GetMaxRate()} {
		if inRange := 1 <= rate && rate <= maxRate; rate != 0 && !inRange {
			return region.Errorf(region.ErrInvalid, "a rate is from 1 to %.0f a second, not %v", maxRate, rate)
		}
	}
	return CheckCommitInterval(time.Duration(s.GetCommitIntervalMillis()) * time.Millisecond)
}
