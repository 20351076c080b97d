//! The work that `(?i)` makes of a regex's classes, told before it is done.
//!
//! Each character of a class is looked up, and again for every bracket and operator around it. So
//! `(?i)[\s\S]` takes milliseconds, and compiles to next to nothing.

use std::convert::Infallible;

use regex_syntax::ast::{self, Ast, ClassSetBinaryOp, ClassSetItem, Flag, Visitor};

const ALL_CHARACTERS: usize = char::MAX as usize + 1;
/// What `\w` is worth. Most of its ranges have no cases, and are passed over.
const WORD_CHARACTERS: usize = 1 << 15;
const ASCII_CHARACTERS: usize = 128;

/// It errs on the high side.
pub fn folded_characters(regex: &Ast) -> usize {
    let Ok(characters) = ast::visit(regex, Tally::default());
    characters
}

#[derive(Default)]
struct Tally {
    /// Once it is set, it is taken to hold to the regex's end.
    ignores_case: bool,
    /// The brackets and operators that are open.
    depth: usize,
    characters: usize,
}

impl Tally {
    fn fold(&mut self, characters: usize, times: usize) {
        if self.ignores_case {
            self.characters += characters * times;
        }
    }
}

impl Visitor for Tally {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(self.characters)
    }

    fn visit_pre(&mut self, part: &Ast) -> Result<(), Infallible> {
        let ignores_case =
            |flags: &ast::Flags| flags.flag_state(Flag::CaseInsensitive) == Some(true);
        match part {
            Ast::Flags(set) => self.ignores_case |= ignores_case(&set.flags),
            Ast::Group(group) => self.ignores_case |= group.flags().is_some_and(ignores_case),
            Ast::ClassUnicode(_) => self.fold(ALL_CHARACTERS, 1),
            Ast::ClassBracketed(_) => self.depth = 1,
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        let unless_negated = |negated, own| if negated { ALL_CHARACTERS } else { own };
        let characters = match item {
            ClassSetItem::Empty(_) | ClassSetItem::Union(_) => 0,
            ClassSetItem::Literal(_) => 1,
            ClassSetItem::Range(range) => (range.start.c..=range.end.c).count(),
            ClassSetItem::Ascii(class) => unless_negated(class.negated, ASCII_CHARACTERS),
            ClassSetItem::Perl(class) => unless_negated(class.negated, WORD_CHARACTERS),
            ClassSetItem::Bracketed(class) => unless_negated(class.negated, 0),
            ClassSetItem::Unicode(_) => ALL_CHARACTERS,
        };
        // It is folded by itself too.
        let own = usize::from(matches!(item, ClassSetItem::Unicode(_)));
        self.fold(characters, self.depth + own);
        self.depth += usize::from(matches!(item, ClassSetItem::Bracketed(_)));
        Ok(())
    }

    fn visit_class_set_item_post(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        self.depth -= usize::from(matches!(item, ClassSetItem::Bracketed(_)));
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), Infallible> {
        self.depth += 1;
        Ok(())
    }

    fn visit_class_set_binary_op_post(&mut self, _: &ClassSetBinaryOp) -> Result<(), Infallible> {
        self.depth -= 1;
        Ok(())
    }
}
