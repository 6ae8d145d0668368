// The export's parameter file: a key and its values on each line, and comments after '#'.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace gematlas {

using Address = std::uint64_t;
using Numbers = std::vector<std::uint64_t>;
constexpr Address kSector = 32, kLine = 128, kPage = 2 << 20;

[[noreturn]] inline void fail(const std::string &message) {
  std::fflush(stdout);
  std::fprintf(stderr, "GemAtlas plug-in: ERROR: %s\n", message.c_str());
  std::_Exit(1);
}

inline std::vector<std::string> words_of(const std::string &text) {
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

class Params {
 public:
  static constexpr std::size_t kAny = -1;

  explicit Params(const std::string &path) : path_(path) {
    std::ifstream file(path);
    if (!file) fail("cannot read " + path + ". Set GEMATLAS_PARAMS to the gematlas.params of an export.");
    std::string text;
    for (int line = 1; std::getline(file, text); ++line) {
      if (text.find('\0') != text.npos) fail(path + " is UTF-16, or no text at all. Save it as UTF-8.");
      if (text.find('\r') < text.find_last_not_of(" \t\r") + 1)
        fail(path + " ends a line in a carriage return alone. Save it with LF line endings.");
      if (line == 1 && text.rfind("\xEF\xBB\xBF", 0) == 0) text.erase(0, 3);
      auto words = words_of(text.substr(0, text.find('#')));
      // As in the simulator's configs, a later line overrides an earlier one.
      if (!words.empty()) entries_[words[0]] = {{words.begin() + 1, words.end()}, line};
    }
    if (!has("format") || number("format") != 1) fail(path + " is not a parameter file of format 1.");
  }

  bool has(const std::string &key) const { return entries_.count(key); }

  bool has_group(const std::string &group) const {
    const auto next = entries_.lower_bound(group + ".");
    return next != entries_.end() && next->first.rfind(group + ".", 0) == 0;
  }

  const std::vector<std::string> &words(const std::string &key, std::size_t count = kAny) const {
    if (!has(key)) fail(path_ + " has no " + key + ".");
    read_.insert(key);
    const auto &words = entries_.at(key).words;
    if (count != kAny && words.size() != count)
      reject(key, "needs " + std::to_string(count) + " values, not " + std::to_string(words.size()));
    return words;
  }

  // Whole numbers below `end`, in decimal or with 0x.
  Numbers numbers(const std::string &key, std::size_t count = kAny, std::uint64_t end = -1) const {
    Numbers values;
    for (const auto &word : words(key, count)) {
      char *rest;
      const bool hex = word.rfind("0x", 0) == 0 || word.rfind("0X", 0) == 0;
      values.push_back(std::strtoull(word.c_str(), &rest, hex ? 16 : 10));
      if (*rest || word[0] == '-') reject(key, "needs whole numbers, not " + word);
      if (values.back() >= end) reject(key, "needs numbers below " + std::to_string(end) + ", not " + word);
    }
    return values;
  }

  std::uint64_t number(const std::string &key, std::uint64_t end = -1) const {
    return numbers(key, 1, end)[0];
  }

  std::uint64_t count(const std::string &key, std::uint64_t end = 1 << 20) const {
    if (!number(key, end)) reject(key, "cannot be 0");
    return number(key);
  }

  std::vector<double> reals(const std::string &key, std::size_t count) const {
    std::vector<double> values;
    for (const auto &word : words(key, count)) {
      // A stream, unlike strtod, ignores the host program's locale.
      std::istringstream stream(word);
      stream.imbue(std::locale::classic());
      double value;
      if (!(stream >> value) || !stream.eof() || value < 0)
        reject(key, "needs numbers from 0 up, not " + word);
      values.push_back(value);
    }
    return values;
  }

  double real(const std::string &key) const { return reals(key, 1)[0]; }

  [[noreturn]] void reject(const std::string &key, const std::string &why) const {
    fail(path_ + ", line " + std::to_string(entries_.at(key).line) + ": " + key + " " + why + ".");
  }

  // A mistyped override would otherwise change nothing, silently. `idle` are groups that are switched off.
  void reject_unread(const std::set<std::string> &idle) const {
    for (const auto &[key, entry] : entries_)
      if (!read_.count(key) && !idle.count(key.substr(0, key.find('.')))) reject(key, "is not a parameter");
  }

 private:
  struct Entry {
    std::vector<std::string> words;
    int line;
  };
  std::string path_;
  std::map<std::string, Entry> entries_;
  mutable std::set<std::string> read_;
};

}  // namespace gematlas
