//! Shapes and text, as SVG.

const STYLE: &str = "\
text{font:12px 'DejaVu Sans',Verdana,sans-serif;fill:#1f2933}\
path{fill:none;stroke:#9aa5b1;stroke-width:1.5}\
.page{fill:#fff}.panel{fill:#f3f5f8}.hub{fill:#fff;stroke:#9aa5b1}\
.gpu{fill:#e4f4dd;stroke:#5a9e3f}.nic{fill:#e1eefb;stroke:#4a8fd1}.spare{fill:#fff;stroke:#b8c2cc}\
.held{fill:#fdf1d0;stroke:#c9971c}.focus{fill:#e9e1fb;stroke:#6f46c9;stroke-width:2.5}\
.faulty{fill:#fde3e1;stroke:#cf3a30;stroke-dasharray:5 3}\
.fast{stroke:#5a9e3f;stroke-opacity:.8}.slow{stroke:#cf3a30;stroke-width:2.5}\
.bar{fill:#7b93ad}.worst{fill:#cf3a30}.nvswitch{fill:#5a9e3f}\
.title{font-size:20px}.title,.strong{font-weight:bold}.small{font-size:10px}.faint{fill:#616e7c}\
.light{fill:#fff}.middle{text-anchor:middle}.end{text-anchor:end}";

/// A generous mean, since the viewer chooses the font.
const CHARACTER_WIDTH: f64 = 7.2;

#[derive(Default)]
pub struct Canvas {
    shapes: String,
    /// How far right anything reaches.
    right: f64,
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Frame {
    pub fn right(self) -> f64 {
        self.x + self.width
    }

    pub fn middle(self) -> f64 {
        self.y + self.height / 2.0
    }
}

pub fn width_of(text: &str) -> f64 {
    text.chars().count() as f64 * CHARACTER_WIDTH
}

impl Canvas {
    pub fn reach(&mut self, x: f64) {
        self.right = self.right.max(x);
    }

    pub fn rectangle(&mut self, class: &str, frame: Frame) {
        let Frame { x, y, width, height } = frame;
        let radius = (width.min(height) / 4.0).min(6.0);
        self.reach(frame.right());
        self.shapes += &format!(
            "<rect class=\"{class}\" x=\"{x:.0}\" y=\"{y:.0}\" width=\"{width:.0}\" \
             height=\"{height:.0}\" rx=\"{radius:.0}\"/>\n"
        );
    }

    pub fn path(&mut self, class: &str, outline: &str) {
        self.shapes += &format!("<path class=\"{class}\" d=\"{outline}\"/>\n");
    }

    /// A bundle of NVLinks or XGMI links, thicker for more of them.
    pub fn bundle(&mut self, links: u8, outline: &str) {
        let width = 1.5 * f64::from(links).sqrt() + f64::from(links.min(2)) - 1.0;
        self.shapes +=
            &format!("<path class=\"fast\" style=\"stroke-width:{width:.1}\" d=\"{outline}\"/>\n");
    }

    /// `y` is the baseline.
    pub fn text(&mut self, class: &str, x: f64, y: f64, text: &str) {
        if !class.contains("end") && !class.contains("middle") {
            self.reach(x + width_of(text) * if class == "title" { 1.9 } else { 1.0 });
        }
        if !text.is_empty() {
            let text = escaped(text);
            self.shapes +=
                &format!("<text class=\"{class}\" x=\"{x:.0}\" y=\"{y:.0}\">{text}</text>\n");
        }
    }

    /// Centred on the point, and read upwards.
    pub fn upright_text(&mut self, class: &str, x: f64, y: f64, text: &str) {
        self.shapes += &format!("<g transform=\"rotate(-90 {x:.0} {y:.0})\">");
        self.text(&format!("{class} middle"), x, y + 4.0, text);
        self.shapes += "</g>\n";
    }

    pub fn finish(self, title: &str, style: &str, margin: f64, height: f64) -> String {
        let (title, width, shapes) = (escaped(title), self.right + margin, self.shapes);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" \
             viewBox=\"0 0 {width:.0} {height:.0}\" role=\"img\">\n<title>{title}</title>\n\
             <style>{STYLE}{style}</style>\n<rect class=\"page\" width=\"100%\" height=\"100%\"/>\n\
             {shapes}</svg>\n"
        )
    }
}

fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
