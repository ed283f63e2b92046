// Each label is an item of its own under its sample's content, so tabs never overwrite each other's work.

class Store {
  /** `file` names the CSV file, and `question` what is asked of the samples. */
  constructor(file, question) {
    Object.assign(this, {ofFile: `farshore|${file}|`, question, unstored: new Map()});
  }

  key(kind, sample) {
    return `${this.ofFile}${kind}|${this.question}|${sample}`;
  }

  get(key) {
    if (this.unstored.has(key)) return this.unstored.get(key);
    try { return JSON.parse(localStorage.getItem(key)); } catch { return null; }
  }

  /** Where storage is off or full, the item lives as long as the page. */
  set(key, item) {
    try {
      if (item === null) localStorage.removeItem(key); else localStorage.setItem(key, JSON.stringify(item));
      this.unstored.delete(key);
    } catch { this.unstored.set(key, item); }
  }

  /** The labels that were given on other pages of the same name, for other samples than these. */
  labelsBeside(samples) {
    const own = new Set(samples.map(sample => this.key("label", sample)));
    try {
      const keys = Object.keys(localStorage).filter(key => key.startsWith(`${this.ofFile}label|`) && !own.has(key));
      return keys.map(key => this.get(key)).filter(item => item?.label);
    } catch { return []; }
  }
}
